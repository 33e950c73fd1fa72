/* A session's queue depth is chosen with its grant, and stays the same for as long as the grant
 * lasts: Linux sizes its tag set once, and would overrun a queue that came back shallower after a
 * reconnect. The number of queues is chosen anew for each controller. */
#include "blockd/control/admit/nvme_queue_grants.h"

#include <string.h>

#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/state/grants.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/state/tenants.h"
#include "quota/nvme_wait.h"
#include "transport/nvme_rdma.h"

static struct queue_geometry largest_geometry(const struct options *options)
{
    /* NVMe's least; it allows only powers of two. */
    uint32_t bytes = NVME_HANDSHAKE_DATA_BYTES;

    while (2 * bytes <= options->geometry.max_io_bytes)
        bytes *= 2;
    return (struct queue_geometry){
        MAX(MIN(options->geometry.queue_depth, NVME_MAX_ENTRIES), NVME_LEAST_DEPTH), bytes};
}

json_t *queues_describe_path(const struct options *options, const char *address, uint16_t port,
                             bool is_up)
{
    const struct queue_geometry geometry = largest_geometry(options);

    return json_pack("{ss si sb si si}", "address", address, "port", (int)port, "up", is_up,
                     "max_io_bytes", (int)geometry.max_io_bytes, "max_commands",
                     (int)(geometry.queue_depth * options->nvme_queues));
}

struct rtrs_resources resources_of_tcp(struct nvme_tcp_usage usage)
{
    return (struct rtrs_resources){usage.connections, usage.connections,
                                   .pinned_bytes = usage.buffer_bytes};
}

static unsigned path_count(const struct node *node, const struct session *session)
{
    size_t count = session_is_nvme_tcp(session) ? node->options->nvme_tcp_listener_count
                                                : node->advertised[FABRIC_NVME].count;

    return MAX(count, 1);
}

/* How many commands each path may have under way, going by the tightest limit of the tenant and of
 * the session's volumes. */
static uint64_t commands_per_path_locked(struct node *node, const struct session *session,
                                         uint32_t max_io_bytes)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    uint64_t commands = nvme_commands_within_wait(&session->tenant->whole_qos, max_io_bytes);
    struct qos qos;
    int r = sql_query(node->db, &row,
                      "SELECT p.qos, v.qos, size_bytes FROM attachments CROSS JOIN volumes v"
                      " ON v.id = volume LEFT JOIN policies p ON p.id = policy WHERE session = $1",
                      SQL_TEXT(session->id));

    while (r >= 0 && (r = sql_next(row)) > 0 && qos_from_row(row, &qos) == 0)
        commands = MIN(commands, nvme_commands_within_wait(&qos, max_io_bytes));
    return commands / path_count(node, session);
}

/* The grant that covers a controller with `io_queues` IO queues on each of `paths`. It also covers
 * `admin` together with the session's other controllers, if that takes more. */
static struct quota_amounts wanted_for_locked(const struct session *session,
                                              const struct nvme_queue *admin,
                                              struct queue_geometry geometry, unsigned paths,
                                              unsigned io_queues)
{
    unsigned others = 0, their_queues = 0;

    if (admin)
        nvme_count_other_controllers(admin, session, &others, &their_queues);
    unsigned controllers = MAX(paths, others + 1);
    unsigned queues = MAX(paths * io_queues, their_queues + io_queues);
    const struct rtrs_resources resources =
        session_is_nvme_tcp(session)
            ? resources_of_tcp(nvme_tcp_usage_of(geometry.queue_depth, geometry.max_io_bytes,
                                                 controllers, queues))
            : nvme_rdma_resources(geometry.queue_depth, geometry.max_io_bytes, controllers, queues);
    return grant_covering_locked(session, &resources);
}

static struct queue_geometry choose_geometry_locked(struct node *node,
                                                    const struct session *session)
{
    struct queue_geometry geometry = largest_geometry(node->options);
    uint64_t commands = commands_per_path_locked(node, session, geometry.max_io_bytes);

    geometry.queue_depth = MAX(MIN(geometry.queue_depth, commands), NVME_LEAST_DEPTH);
    while (geometry.queue_depth > NVME_LEAST_DEPTH) {
        const struct quota_amounts wanted =
            wanted_for_locked(session, NULL, geometry, path_count(node, session), 1);
        if (grant_fits_locked(node, session, &wanted))
            break;
        geometry.queue_depth = MAX(geometry.queue_depth / 2, NVME_LEAST_DEPTH);
    }
    return geometry;
}

int queues_grant_first_locked(struct node *node, struct session *session,
                              const struct nvme_queue *admin, struct queue_geometry *geometry,
                              struct error *error)
{
    bool has_grant = session->granted.of[QUOTA_SESSIONS];

    *geometry = has_grant ? session->geometry : choose_geometry_locked(node, session);
    /* An existing grant is enough for a reconnect, even if the node has more paths by now. */
    const struct quota_amounts wanted =
        wanted_for_locked(session, admin, *geometry, has_grant ? 1 : path_count(node, session), 1);
    int r = grant_check_locked(node, session, &wanted, error);

    if (r < 0 || !admin)
        return r;
    if (memcmp(geometry, &session->geometry, sizeof(*geometry)) != 0)
        r = session_store_credential_locked(node, session, &session->credential, *geometry);
    return r ?: grant_set_locked(node, session, &wanted);
}

static bool try_grant_locked(struct node *node, struct session *session,
                             struct quota_amounts amounts)
{
    return grant_fits_locked(node, session, &amounts) &&
           grant_set_locked(node, session, &amounts) == 0;
}

unsigned queues_grant_more_locked(struct node *node, struct session *session,
                                  const struct nvme_queue *admin, unsigned wanted)
{
    const struct queue_geometry geometry = session->geometry;
    uint64_t within_wait =
        commands_per_path_locked(node, session, geometry.max_io_bytes) / geometry.queue_depth;
    unsigned count = MIN(MIN(wanted, node->options->nvme_queues), MAX(within_wait, 1));

    while (count && !try_grant_locked(node, session,
                                      wanted_for_locked(session, admin, geometry,
                                                        path_count(node, session), count)))
        count--;
    return count
               ?: try_grant_locked(node, session,
                                   wanted_for_locked(session, admin, geometry, 1, 1));
}
