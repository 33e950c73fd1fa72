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
};

void resources_add(struct rtrs_resources *sum, struct rtrs_resources part, int sign)
{
    sum->paths += sign * part.paths;
    sum->queue_pairs += sign * part.queue_pairs;
    sum->memory_regions += sign * part.memory_regions;
    sum->pinned_bytes += sign * part.pinned_bytes;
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

void budget_add_device(struct rtrs_server *server, const struct ibv_device_attr *limits)
{
    struct rtrs_resources *most = &server->limits;

    most->paths = MIN(most->paths, (uint64_t)MIN(limits->max_pd, limits->max_cq));
    if (limits->max_srq)
        most->paths = MIN(most->paths, (uint64_t)limits->max_srq);
    most->queue_pairs = MIN(most->queue_pairs, (uint64_t)limits->max_qp);
    most->memory_regions = MIN(most->memory_regions, (uint64_t)limits->max_mr);
    most->paths = MIN(most->paths, most->memory_regions / RTRS_REGIONS_PER_PATH);
}

static struct rtrs_resources unauthenticated_budget(const struct rtrs_server *server)
{
    const struct rtrs_server_config *config = &server->config;
    const struct rtrs_resources *most = &server->limits;
    size_t each_bytes = MAX(rtrs_unauthenticated_bytes(&config->geometry), NVME_HANDSHAKE_BYTES);
    uint64_t paths = MIN(most->paths, most->pinned_bytes / each_bytes) / UNAUTHENTICATED_DIVISOR;

    paths = MIN(MAX(paths, LEAST_UNAUTHENTICATED_PATHS), config->max_unadmitted_paths);
    return (struct rtrs_resources){
        paths, MIN(config->max_unadmitted_connections, most->queue_pairs / UNAUTHENTICATED_DIVISOR),
        paths * RTRS_REGIONS_PER_PATH, paths * each_bytes};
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

const char *budget_refuses_unauthenticated(struct rtrs_server *server,
                                           const struct rtrs_address *source, uint32_t connections)
{
    struct rtrs_resources room = unauthenticated_budget(server);
    struct rtrs_resources all = {1, connections, 0, 0}, own = all;

    list_for_each (struct path, path, &server->unadmitted, unadmitted_link) {
        if (path->is_known)
            continue;
        resources_add(&all, path->needs, 1);
        if (address_is_same_host(&path->peer, source))
            resources_add(&own, path->needs, 1);
    }
    if (own.paths > 1 && (own.paths > room.paths / SOURCE_DIVISOR ||
                          own.queue_pairs > room.queue_pairs / SOURCE_DIVISOR))
        return "too many from its address are waiting to be admitted";
    if (all.paths > room.paths || all.queue_pairs > room.queue_pairs)
        return "too many others are waiting to be admitted";
    return NULL;
}
