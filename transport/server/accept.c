/* The first half of the handshake: connections arrive one by one and are gathered into a path. */
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "transport/server/internal.h"

enum {
    CM_EVENT_BATCH = 64
};

static struct wire_accept reply_with(int status)
{
    return (struct wire_accept){
        .magic = htole16(WIRE_MAGIC),
        .version = htole16(WIRE_VERSION),
        .status = htole16((uint16_t)status),
    };
}

static void reject(struct rtrs_server *server, struct rdma_cm_id *id, int status,
                   const char *reason)
{
    struct wire_accept reply = reply_with(status);
    struct rtrs_address peer = {id->route.addr.dst_storage};
    char text[RTRS_ADDRESS_TEXT_SIZE];

    if (log_limit_allows(&server->strangers))
        log_warning("rejected a connection from %s: %s", rtrs_address_format(text, &peer), reason);
    rdma_reject(id, &reply, sizeof(reply));
    cm_id_free(id);
}

static int post_info_receive(struct path *path, struct ibv_qp *qp)
{
    struct wire_info_request *request = &path_messages(path)->info_request;
    struct ibv_sge buffer = {(uintptr_t)request, sizeof(*request), path->messages->lkey};
    struct ibv_recv_wr *rejected, receive = {
                                      .wr_id = (union work_id){.kind = WORK_INFO_RECEIVE}.value,
                                      .sg_list = &buffer,
                                      .num_sge = 1,
                                  };

    return -ibv_post_recv(qp, &receive, &rejected);
}

static int accept_connection(struct path *path, struct rdma_cm_id *id)
{
    struct wire_accept reply = reply_with(0);
    struct rdma_conn_param parameters = {
        .private_data = &reply,
        .private_data_len = sizeof(reply),
        .rnr_retry_count = VERBS_ENDLESS_RETRIES,
    };

    reply.queue_depth = htole16(path->geometry.queue_depth);
    reply.max_io_bytes = htole32(path->geometry.max_io_bytes);
    reply.header_room = htole32(WIRE_HEADER_ROOM);
    reply.flags = htole32(path->keys == RTRS_KEYS_PER_IO ? WIRE_FLAG_NEW_RKEY : 0);

    int r = path_create_queue_pair(path, id);
    if (r == 0 && !path->accepted)
        r = post_info_receive(path, id->qp);
    if (r < 0)
        return r;
    if (rdma_accept(id, &parameters) < 0)
        return verbs_errno();
    qp_shorten_retry_pause(id->qp);
    path_add_connection(path, id);
    return 0;
}

/* A later connection has to agree with the first in everything, and to come in its turn. */
static struct path *find_connecting_path(struct rtrs_server *server, struct rdma_cm_id *id,
                                         const struct wire_connect *request)
{
    struct rtrs_address peer = {id->route.addr.dst_storage};
    size_t start = offsetof(struct wire_connect, connection_count);
    size_t bytes = offsetof(struct wire_connect, first) - start;

    list_for_each (struct path, path, &server->unadmitted, unadmitted_link) {
        if (path->state == PATH_CONNECTING && path->accepted == le16toh(request->connection) &&
            memcmp((char *)&path->identity + start, (const char *)request + start, bytes) == 0 &&
            path->pd->context == id->verbs && address_is_same_host(&path->peer, &peer))
            return path;
    }
    return NULL;
}

static void start_path(struct rtrs_server *server, struct rdma_cm_id *id,
                       const struct wire_connect *request)
{
    const struct rtrs_server_config *config = &server->config;
    struct rtrs_geometry geometry = config->geometry;
    struct rtrs_address source = {id->route.addr.dst_storage};
    bool is_known = config->ops->connecting &&
                    config->ops->connecting(config->context, &request->client,
                                            le16toh(request->connection_count),
                                            &geometry) > budget_count_known(server, request);
    const char *reason = is_known ? NULL : budget_refuses_stranger(server, &source, request);
    struct path *path = NULL;

    if (reason) {
        reject(server, id, -EAGAIN, reason);
        return;
    }
    int r = path_new(server, id, request, &geometry, &path);
    if (r == 0)
        r = accept_connection(path, id);
    if (r == 0) {
        path->is_known = is_known;
        path->deadline_ms = monotonic_ms() + server->config.handshake_timeout_ms;
        admit_await(path);
        return;
    }
    if (id->qp)
        rdma_destroy_qp(id);
    if (path)
        path_free(path);
    reject(server, id, r, strerror(-r));
}

static void connect_requested(struct rtrs_server *server, const struct cm_event *event)
{
    struct wire_connect request;
    const char *reason;

    int r = handshake_read_connect(event->data, event->data_bytes,
                                   server->config.max_connections_per_path, &request, &reason);
    if (r < 0) {
        reject(server, event->id, r, reason);
        return;
    }
    if (!request.connection) {
        start_path(server, event->id, &request);
        return;
    }

    struct path *path = find_connecting_path(server, event->id, &request);
    if (!path) {
        reject(server, event->id, -ECONNRESET, "it fits no path that is connecting");
        return;
    }
    r = accept_connection(path, event->id);
    if (r < 0) {
        reject(server, event->id, r, strerror(-r));
        path_close(path, "one of its connections could not be accepted");
    }
}

static void handle_event(struct rtrs_server *server, const struct cm_event *event)
{
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        connect_requested(server, event);
    } else if (!event->id->qp) {
        if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL || event->type == RDMA_CM_EVENT_ADDR_CHANGE)
            listener_lose(event->id->context);
    } else if (event->type != RDMA_CM_EVENT_ESTABLISHED) {
        const struct connection *connection = event->id->context;
        path_close(connection->path, event->type == RDMA_CM_EVENT_DISCONNECTED
                                         ? "the client disconnected"
                                         : rdma_event_str(event->type));
    }
}

/* A batch at a time, so that a flood of connections cannot keep the thread from its other work. */
void accept_cm_events(struct watch *watch)
{
    struct rtrs_server *server = CONTAINER_OF(watch, struct rtrs_server, cm_watch);
    struct cm_event event;

    for (int i = 0; i < CM_EVENT_BATCH && cm_next_event(server->cm, &event); i++)
        handle_event(server, &event);
}
