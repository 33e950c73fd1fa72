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

static void reject(struct rdma_cm_id *id, struct path *new_path, enum nvme_rejection rejection,
                   const char *reason)
{
    const struct reply reply = {.value = htole16(rejection)};

    cm_reject(id, new_path, &reply, offsetof(struct reply, reserved), reason);
}

static int prepare_queue(struct path *path, struct rdma_cm_id *id, uint16_t queue_id,
                         uint16_t entries)
{
    const struct nvme_config *config = &path->server->nvme;
    const struct ibv_qp_cap capacity = {
        .max_send_wr = 2 * entries + SPARE_SENDS,
        .max_recv_wr = NVME_HANDSHAKE_SLOTS + slots_of_admitted(entries),
        .max_send_sge = 1,
        .max_recv_sge = 2,
    };

    path->needs = (struct rtrs_resources){1, 1, RTRS_REGIONS_PER_PATH, NVME_HANDSHAKE_BYTES};
    path->nvme.queue = (struct nvme_queue){
        .transport = &nvme_rdma_transport,
        .id = queue_id,
        .entries = entries,
        .source = address_as_endpoint(&path->peer),
        .destination = address_as_endpoint(&(struct rtrs_address){id->route.addr.src_storage}),
        .source_text = path->peer_text,
        .context = config->context,
        .state = calloc(1, config->queue_state_bytes),
    };
    list_init(&path->nvme.awaiting_buffer);
    list_init(&path->nvme.sending);
    if (!path->nvme.queue.state)
        return -ENOMEM;
    int r = path_create_queues(path, id->verbs, capacity.max_send_wr + capacity.max_recv_wr,
                               NVME_HANDSHAKE_BYTES);
    return r ?: path_create_queue_pair(path, id, capacity);
}

static int accept_queue(struct path *path, struct rdma_cm_id *id)
{
    const struct reply reply = {.value = htole16(path->nvme.queue.entries)};

    return slots_add_for_handshake(path)
               ?: cm_accept(path, id,
                            (struct rdma_conn_param){.private_data = &reply,
                                                     .private_data_len = sizeof(reply),
                                                     .initiator_depth = RDMA_MAX_INIT_DEPTH});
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

void queue_accept(struct rtrs_server *server, const struct cm_event *event)
{
    const struct rtrs_address source = {event->id->route.addr.dst_storage};
    uint16_t queue_id, entries;
    enum nvme_rejection rejection =
        nvme_capsule_read_request(event->data, event->data_bytes, &queue_id, &entries);

    if (rejection) {
        reject(event->id, NULL, rejection, "it asks for no queue that NVMe allows here");
        return;
    }
    bool is_known = queue_id && is_io_queue_expected(server, &source);
    const char *reason = is_known ? NULL : budget_refuses_unauthenticated(server, &source, 1);
    if (reason) {
        reject(event->id, NULL, NVME_REJECT_NO_RESOURCES, reason);
        return;
    }
    struct path *path = NULL;
    int r = path_new(server, event->id, 1, &path);
    r = r ?: prepare_queue(path, event->id, queue_id, entries);
    r = r ?: accept_queue(path, event->id);
    if (r < 0) {
        reject(event->id, path, NVME_REJECT_NO_RESOURCES, strerror(-r));
        return;
    }
    path->is_known = is_known;
    poller_lend(server->own_poller, path);
}
