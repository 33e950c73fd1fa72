/* The resources that the devices and the memlock limit allow, and the part of them that
 * unauthenticated peers may use. A path is counted with all the connections that it has announced,
 * so that a path which has been let in can finish connecting. */
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "transport/server/internal.h"

enum {
    UNAUTHENTICATED_DIVISOR = 8, /* such peers get at most an eighth of any resource */
    SOURCE_DIVISOR = 4,
    LEAST_UNAUTHENTICATED_PATHS = SOURCE_DIVISOR,
    /* An entry of a send queue takes up to 256 bytes, on mlx5. The rest is for receives and
     * completions. Cards round a ring up to a power of two, and some have a least size. */
    RING_BYTES_PER_REQUEST = 384,
    LEAST_RING_REQUESTS = 128,
};

void resources_add(struct rtrs_resources *sum, struct rtrs_resources part, int sign)
{
    sum->paths += sign * part.paths;
    sum->queue_pairs += sign * part.queue_pairs;
    sum->memory_regions += sign * part.memory_regions;
    sum->pinned_bytes += sign * part.pinned_bytes;
}

uint64_t ring_bytes(uint32_t depth)
{
    uint64_t requests = LEAST_RING_REQUESTS, page_bytes = getpagesize();

    while (requests < depth)
        requests *= 2;
    return roundup(requests * RING_BYTES_PER_REQUEST, page_bytes);
}

static bool may_pass_memlock_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};

    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

/* Even without a limit, the machine needs some memory that is not pinned. */
void budget_init(struct rtrs_server *server)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4 * 3;
    struct rlimit limit;

    if (!may_pass_memlock_limit() && getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        bytes = MIN(bytes, limit.rlim_cur);
    server->limits = (struct rtrs_resources){INT32_MAX, INT32_MAX, INT32_MAX, bytes};
    list_init(&server->unadmitted);
}

void budget_add_device(struct rtrs_server *server, const struct device_abilities *abilities)
{
    const struct ibv_device_attr *limits = &abilities->limits;
    struct rtrs_resources *most = &server->limits;

    most->paths = MIN(most->paths, (uint64_t)MIN(limits->max_pd, limits->max_cq));
    if (abilities->shares_receives)
        most->paths = MIN(most->paths, (uint64_t)limits->max_srq);
    most->queue_pairs = MIN(most->queue_pairs, (uint64_t)limits->max_qp);
    most->memory_regions = MIN(most->memory_regions, (uint64_t)limits->max_mr);
    most->paths = MIN(most->paths, most->memory_regions / RTRS_REGIONS_PER_PATH);
}

static struct rtrs_resources unauthenticated_budget(const struct rtrs_server *server)
{
    const struct rtrs_server_config *config = &server->config;
    const struct rtrs_resources *most = &server->limits;
    uint64_t share_bytes = most->pinned_bytes / UNAUTHENTICATED_DIVISOR;
    uint64_t each_bytes = MAX(rtrs_unauthenticated_bytes(&config->geometry, 0),
                              nvme_rdma_unauthenticated_bytes(NVME_MAX_ENTRIES));
    struct rtrs_resources room = {
        .paths = MIN(MAX(most->paths / UNAUTHENTICATED_DIVISOR, LEAST_UNAUTHENTICATED_PATHS),
                     config->max_unadmitted_paths),
        .queue_pairs =
            MIN(config->max_unadmitted_connections, most->queue_pairs / UNAUTHENTICATED_DIVISOR),
    };

    room.memory_regions = room.paths * RTRS_REGIONS_PER_PATH;
    room.pinned_bytes =
        MIN(share_bytes,
            room.paths * each_bytes + room.queue_pairs * ring_bytes(config->geometry.queue_depth));
    return room;
}

/* It always leaves the memory for one path, since each listener has checked that so much can be
 * pinned. */
struct rtrs_resources rtrs_server_capacity(const struct rtrs_server *server)
{
    struct rtrs_resources left = server->limits, room = unauthenticated_budget(server);
    uint64_t path_bytes = rtrs_path_resources(&server->config.geometry, 1).pinned_bytes;

    left.paths -= MIN(left.paths, room.paths);
    left.queue_pairs -= room.queue_pairs;
    left.memory_regions = left.paths * RTRS_REGIONS_PER_PATH;
    left.pinned_bytes = MAX(left.pinned_bytes, room.pinned_bytes + path_bytes) - room.pinned_bytes;
    return left;
}

static bool exceeds(const struct rtrs_resources *used, const struct rtrs_resources *room,
                    unsigned divisor)
{
    return used->paths > room->paths / divisor || used->queue_pairs > room->queue_pairs / divisor ||
           (used->paths > 1 && used->pinned_bytes > room->pinned_bytes / divisor);
}

const char *budget_refuses_unauthenticated(struct rtrs_server *server,
                                           const struct rtrs_address *source,
                                           struct rtrs_resources needs)
{
    struct rtrs_resources room = unauthenticated_budget(server), all = needs, own = needs;

    list_for_each (struct path, path, &server->unadmitted, unadmitted_link) {
        const struct rtrs_resources held = {1, path->connection_count, 0, path->unadmitted_bytes};
        if (path->is_known)
            continue;
        resources_add(&all, held, 1);
        if (address_is_same_host(&path->peer, source))
            resources_add(&own, held, 1);
    }
    if (own.paths > 1 && exceeds(&own, &room, SOURCE_DIVISOR))
        return "too many from its address are waiting to be admitted";
    return exceeds(&all, &room, 1) ? "too many others are waiting to be admitted" : NULL;
}
