/* A host's request for a connection, which becomes an unauthenticated queue. */
#include <string.h>

#include "transport/server/nvme_rdma/internal.h"

enum {
    SPARE_SENDS = 15
};

/* The private data of both an acceptance and a rejection. */
struct reply {
    uint16_t format;
    uint16_t value; /* the receives that the host may count on, or the reason */
    uint8_t reserved[NVME_CM_DATA_BYTES - 4];
};

static void reject_for(struct rdma_cm_id *id, enum nvme_rejection rejection)
{
    const struct reply reply = {.value = htole16(rejection)};

    cm_reject(id, &reply, offsetof(struct reply, reserved));
}

void queue_reject(struct rdma_cm_id *id, UNUSED int status)
{
    reject_for(id, NVME_REJECT_NO_RESOURCES);
}

static int create_queues(struct connection *connection)
{
    struct path *path = connection->path;
    unsigned entries = path->nvme.queue.entries;
    const struct ibv_qp_cap capacity = {
        .max_send_wr = 2 * entries + SPARE_SENDS,
        .max_recv_wr = NVME_HANDSHAKE_SLOTS + slots_of_admitted(entries),
        .max_send_sge = 1,
        .max_recv_sge = 2,
    };

    path->nvme.queue.state = calloc(1, path->server->nvme.queue_state_bytes);
    if (!path->nvme.queue.state)
        return -ENOMEM;
    return path_create_queues(path, capacity.max_send_wr + capacity.max_recv_wr,
                              NVME_HANDSHAKE_BYTES, slots_access(path))
               ?: connection_create_queue_pair(connection, capacity);
}

int queue_accept(struct connection *connection)
{
    struct path *path = connection->path;
    const struct reply reply = {.value = htole16(path->nvme.queue.entries)};
    int r = create_queues(connection) ?: slots_add_for_handshake(path);

    r = r ?: cm_accept(connection, &reply, sizeof(reply));
    if (r == 0)
        poller_lend(path->server->own_poller, path);
    return r;
}

static void describe_queue(struct path *path, const struct rdma_cm_id *id, uint16_t queue_id,
                           uint16_t entries)
{
    path->nvme.queue = (struct nvme_queue){
        .transport = &nvme_rdma_transport,
        .id = queue_id,
        .entries = entries,
        .source = address_as_endpoint(&path->peer),
        .destination = address_as_endpoint(&(struct rtrs_address){id->route.addr.src_storage}),
        .source_text = path->peer_text,
        .context = path->server->nvme.context,
    };
    list_init(&path->nvme.awaiting_buffer);
    list_init(&path->nvme.sending);
}

/* Whether the controllers from that address have an IO queue to come, beyond those that are already
 * in their handshake. */
static bool is_io_queue_expected(struct rtrs_server *server, const struct rtrs_address *source)
{
    const union endpoint endpoint = address_as_endpoint(source);
    unsigned connecting = 0;

    list_for_each (struct path, path, &server->unadmitted, unadmitted_link)
        connecting += path->protocol == &nvme_rdma_protocol && path->is_known &&
                      address_is_same_host(&path->peer, source);
    return server->nvme.ops->expected_queues(server->nvme.context, &endpoint) > connecting;
}

void queue_requested(struct rtrs_server *server, const struct cm_event *event)
{
    const struct rtrs_address source = {event->id->route.addr.dst_storage};
    uint16_t queue_id, entries;
    enum nvme_rejection rejection =
        nvme_capsule_read_request(event->data, event->data_bytes, &queue_id, &entries);

    if (rejection) {
        cm_log_rejection(event->id, "it asks for no queue that NVMe allows here");
        reject_for(event->id, rejection);
        return;
    }
    const struct rtrs_resources needs = {1, 1, RTRS_REGIONS_PER_PATH,
                                         nvme_rdma_unauthenticated_bytes(entries)};
    bool is_known = queue_id && is_io_queue_expected(server, &source);
    const char *reason = is_known ? NULL : budget_refuses_unauthenticated(server, &source, needs);
    struct path *path = reason ? NULL : path_new(server, event->id, 1);
    if (!path) {
        cm_log_rejection(event->id, reason ?: strerror(ENOMEM));
        queue_reject(event->id, -ENOMEM);
        return;
    }
    path->is_known = is_known;
    path->needs = needs;
    path->unadmitted_bytes = needs.pinned_bytes;
    describe_queue(path, event->id, queue_id, entries);
    backlog_add(path, event->id);
}
