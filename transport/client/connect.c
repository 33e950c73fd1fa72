/* Brings a path up, one connection after another, and takes it down. */
#include <string.h>

#include "common/clock.h"
#include "transport/client/internal.h"

enum {
    RESOLVE_TIMEOUT_MS = 5000,
    SEND_RETRIES = 7,
};

static int start_connection(struct client_path *path)
{
    struct client_connection *connection = &path->link.connections[path->link.established];
    struct sockaddr *source = path->source->socket.ss_family ? (void *)path->source : NULL;

    connection->path = path;
    int r = cm_id_new(path->client->cm, path->destination, connection, &connection->id);
    if (r < 0)
        return r;
    if (rdma_resolve_addr(connection->id, source, (void *)path->destination, RESOLVE_TIMEOUT_MS))
        return verbs_errno();
    return 0;
}

void client_path_connect(struct client_path *path)
{
    path->state = CLIENT_PATH_CONNECTING;
    path->due_ms = monotonic_ms() + path->client->config.connect_timeout_ms;
    path->attempt++;
    path->link.connections =
        calloc(client_connection_count(path->client), sizeof(*path->link.connections));
    client_path_fail(path, path->link.connections ? start_connection(path) : -ENOMEM);
}

static int create_path_queues(struct client_path *path, struct ibv_context *device)
{
    struct client_link *link = &path->link;
    unsigned count = client_connection_count(path->client);
    int r = completions_init(&link->completions, device, count * (CLIENT_RECEIVES + CLIENT_SENDS));

    if (r < 0)
        return r;
    link->pd = ibv_alloc_pd(device);
    if (!link->pd)
        return verbs_errno();
    return region_new(link->pd, count * CLIENT_RECEIVES * sizeof(struct wire_new_key),
                      IBV_ACCESS_LOCAL_WRITE, &link->new_keys);
}

static int address_resolved(struct client_path *path, struct rdma_cm_id *id)
{
    struct client_link *link = &path->link;
    int r = link->pd ? 0 : create_path_queues(path, id->verbs);
    struct ibv_qp_init_attr attributes = {
        .qp_type = IBV_QPT_RC,
        .send_cq = link->completions.cq,
        .recv_cq = link->completions.cq,
        .cap = {.max_send_wr = CLIENT_SENDS,
                .max_recv_wr = CLIENT_RECEIVES,
                .max_send_sge = 1,
                .max_recv_sge = 1},
    };

    if (r < 0)
        return r;
    if (rdma_create_qp(id, link->pd, &attributes) || rdma_resolve_route(id, RESOLVE_TIMEOUT_MS))
        return verbs_errno();
    return 0;
}

static int route_resolved(struct client_path *path, struct rdma_cm_id *id)
{
    struct wire_connect request = {
        .magic = htole16(WIRE_MAGIC),
        .version = htole16(WIRE_VERSION),
        .connection = htole16(path->link.established),
        .connection_count = htole16(client_connection_count(path->client)),
        .attempt = htole16(path->attempt),
        .client = path->client->id,
        .first = 1,
    };
    struct rdma_conn_param parameters = {
        .private_data = &request,
        .private_data_len = sizeof(request),
        .retry_count = SEND_RETRIES,
        .rnr_retry_count = VERBS_ENDLESS_RETRIES,
    };

    memcpy(request.path_id, path->id, sizeof(request.path_id));
    return rdma_connect(id, &parameters) ? verbs_errno() : 0;
}

/* Returns the errno in an accept or a reject, or -ECONNRESET if it is not RTRS's. */
static int take_geometry(struct client_path *path, const struct wire_accept *reply)
{
    struct client_link *link = &path->link;
    int r = handshake_read_offer(reply, &link->offer);

    link->keys_change = le32toh(reply->flags) & WIRE_FLAG_NEW_RKEY;
    return r < 0 ? r : client_adopt_geometry(path->client, link->offer.geometry);
}

static int register_buffers(struct client_path *path)
{
    const struct rtrs_client *client = path->client;
    struct client_link *link = &path->link;

    link->buffers = ibv_reg_mr(
        link->pd, client->buffers, client->geometry.queue_depth * client_buffer_bytes(client),
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING);
    if (!link->buffers)
        return verbs_errno();
    return region_new(link->pd,
                      sizeof(struct wire_info_request) +
                          wire_info_response_bytes(link->offer.geometry.queue_depth),
                      IBV_ACCESS_LOCAL_WRITE, &link->info);
}

/* The response takes the first receive of connection 0, in place of an ordinary one. */
static int send_name(struct client_path *path)
{
    struct client_link *link = &path->link;
    struct wire_info_request *request = link->info->addr;
    struct ibv_sge out = {(uintptr_t)request, sizeof(*request), link->info->lkey};
    struct ibv_sge in = {(uintptr_t)(request + 1), link->info->length - out.length, out.lkey};
    struct ibv_recv_wr *rejected, receive = {CLIENT_INFO_RECEIVE, NULL, &in, 1};
    struct ibv_send_wr send = {.opcode = IBV_WR_SEND, .sg_list = &out, .num_sge = 1};
    int r = -ibv_post_recv(link->connections[0].id->qp, &receive, &rejected);

    for (uint64_t index = 1; r == 0 && index < link->established * CLIENT_RECEIVES; index++)
        r = client_post_receive(path, index);
    if (r < 0)
        return r;
    request->type = htole16(WIRE_INFO_REQUEST);
    memcpy(request->name, path->client->name, sizeof(request->name));
    client_post_send(&link->connections[0], &send);
    path->state = CLIENT_PATH_NAMING;
    return 0;
}

/* Receives are always posted ahead, so a device that refuses this still works. */
static void shorten_retry_pause(struct ibv_qp *qp)
{
    struct ibv_qp_attr attributes = {.min_rnr_timer = VERBS_SHORT_RNR_PAUSE};

    ibv_modify_qp(qp, &attributes, IBV_QP_MIN_RNR_TIMER);
}

static int established(struct client_path *path, const struct cm_event *event)
{
    struct wire_accept reply;
    int r = handshake_read_reply(event->data, event->data_bytes, &reply);

    if (r == 0 && !path->link.established)
        r = take_geometry(path, &reply);
    if (r < 0)
        return r;
    shorten_retry_pause(event->id->qp);
    path->due_ms = monotonic_ms() + path->client->config.connect_timeout_ms;
    if (++path->link.established < client_connection_count(path->client))
        return start_connection(path);
    r = register_buffers(path);
    return r < 0 ? r : send_name(path);
}

static int handle_event(struct client_path *path, const struct cm_event *event)
{
    struct wire_accept reply;

    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return address_resolved(path, event->id);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return route_resolved(path, event->id);
    case RDMA_CM_EVENT_ESTABLISHED:
        return established(path, event);
    case RDMA_CM_EVENT_REJECTED:
        if (event->status != WIRE_REJECT_BY_CONSUMER)
            return -ECONNREFUSED;
        return handshake_read_reply(event->data, event->data_bytes, &reply) ?: -ECONNRESET;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
        return -EHOSTUNREACH;
    default:
        return -ECONNRESET;
    }
}

void client_path_cm_event(const struct cm_event *event)
{
    struct client_path *path = ((struct client_connection *)event->id->context)->path;

    /* A server that stops sends its last answers first. */
    while (event->type == RDMA_CM_EVENT_DISCONNECTED && client_path_poll(path))
        continue;
    if (!path->error)
        client_path_fail(path, handle_event(path, event));
}

void client_path_take_chunks(struct client_path *path, const struct ibv_wc *completion)
{
    const struct wire_info_request *request = path->link.info->addr;

    if (completion->opcode != IBV_WC_RECV ||
        handshake_read_chunks(&path->link.offer, (const void *)(request + 1), completion->byte_len,
                              path->link.chunks) < 0) {
        client_path_fail(path, -EPROTO);
        return;
    }
    path->state = CLIENT_PATH_UP;
    path->stats.reconnects += path->client->opened;
    client_send_heartbeat(path);
}

/* Once the queue pairs are destroyed, this path can neither send nor have data placed. */
void client_path_disconnect(struct client_path *path)
{
    struct client_link *link = &path->link;
    unsigned count = link->connections ? client_connection_count(path->client) : 0;

    for (unsigned i = 0; i < count && link->connections[i].id; i++) {
        rdma_disconnect(link->connections[i].id);
        if (link->connections[i].id->qp)
            rdma_destroy_qp(link->connections[i].id);
    }
    if (link->buffers)
        ibv_dereg_mr(link->buffers);
    region_free(link->info);
    region_free(link->new_keys);
    completions_destroy(&link->completions);
    if (link->pd)
        ibv_dealloc_pd(link->pd);
    for (unsigned i = 0; i < count; i++)
        cm_id_free(link->connections[i].id);
    free(link->connections);
    memset(link, 0, sizeof(*link));
    path->state = CLIENT_PATH_DOWN;
}
