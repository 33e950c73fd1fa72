/* The first half of the handshake: connections arrive one by one and are gathered into a path. */
#include <string.h>

#include "transport/server/rtrs/internal.h"

static struct wire_accept reply_with(int status)
{
    return (struct wire_accept){
        .magic = htole16(WIRE_MAGIC),
        .version = htole16(WIRE_VERSION),
        .status = htole16((uint16_t)status),
    };
}

void accept_reject(struct rdma_cm_id *id, int status)
{
    struct wire_accept reply = reply_with(status);

    cm_reject(id, &reply, sizeof(reply));
}

static void reject(struct rdma_cm_id *id, int status, const char *reason)
{
    cm_log_rejection(id, reason);
    accept_reject(id, status);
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

int accept_connection(struct connection *connection)
{
    struct path *path = connection->path;
    struct wire_accept reply = reply_with(0);
    bool is_first = connection->index == 0;

    reply.queue_depth = htole16(path->rtrs.geometry.queue_depth);
    reply.max_io_bytes = htole32(path->rtrs.geometry.max_io_bytes);
    reply.header_room = htole32(WIRE_HEADER_ROOM);
    reply.flags = htole32(path->keys == RTRS_KEYS_PER_IO ? WIRE_FLAG_NEW_RKEY : 0);

    int r = (is_first ? queues_create(path) : 0) ?: queues_add_pair(connection);
    if (r == 0 && is_first)
        r = post_info_receive(path, connection->qp);
    r = r ?: cm_accept(connection, &reply, sizeof(reply));
    if (r == 0 && is_first)
        admit_await(path);
    return r;
}

/* A later connection has to agree with the path's first connection in everything, and connections
 * have to arrive in the order of their numbers. */
static struct path *find_connecting_path(struct rtrs_server *server, struct rdma_cm_id *id,
                                         const struct wire_connect *request)
{
    struct rtrs_address peer = {id->route.addr.dst_storage};
    size_t start = offsetof(struct wire_connect, connection_count);
    size_t bytes = offsetof(struct wire_connect, first) - start;

    list_for_each (struct path, path, &server->unadmitted, unadmitted_link) {
        if (path->protocol == &rtrs_protocol && path->state == PATH_CONNECTING &&
            path->accepted == le16toh(request->connection) && !path->has_request &&
            memcmp((char *)&path->rtrs.identity + start, (const char *)request + start, bytes) ==
                0 &&
            path->pd->context == id->verbs && address_is_same_host(&path->peer, &peer))
            return path;
    }
    return NULL;
}

static unsigned count_known(struct rtrs_server *server, const struct wire_connect *request)
{
    unsigned count = 0;

    list_for_each (struct path, path, &server->unadmitted, unadmitted_link)
        count +=
            path->is_known && path->protocol == &rtrs_protocol &&
            memcmp(&path->rtrs.identity.client, &request->client, sizeof(request->client)) == 0;
    return count;
}

static void start_path(struct rtrs_server *server, struct rdma_cm_id *id,
                       const struct wire_connect *request)
{
    const struct rtrs_server_config *config = &server->config;
    struct rtrs_geometry geometry = config->geometry;
    struct rtrs_address source = {id->route.addr.dst_storage};
    uint16_t connections = le16toh(request->connection_count);
    bool is_known = config->ops->connecting &&
                    config->ops->connecting(config->context, &request->client, connections,
                                            &geometry) > count_known(server, request);
    const struct rtrs_resources needs = {1, connections, 0,
                                         rtrs_unauthenticated_bytes(&geometry, connections)};
    const char *reason = is_known ? NULL : budget_refuses_unauthenticated(server, &source, needs);
    struct path *path = reason ? NULL : path_new(server, id, connections);

    if (!path) {
        reject(id, reason ? -EAGAIN : -ENOMEM, reason ?: strerror(ENOMEM));
        return;
    }
    path->is_known = is_known;
    path->unadmitted_bytes = needs.pinned_bytes;
    path->needs = rtrs_path_resources(&geometry, connections);
    path->rtrs.identity = *request;
    path->rtrs.geometry = geometry;
    path->rtrs.offset_bits = immediate_offset_bits(geometry.queue_depth);
    backlog_add(path, id);
}

void accept_requested(struct rtrs_server *server, const struct cm_event *event)
{
    struct wire_connect request;
    const char *reason;

    int r = handshake_read_connect(event->data, event->data_bytes,
                                   server->config.max_connections_per_path, &request, &reason);
    if (r < 0) {
        reject(event->id, r, reason);
        return;
    }
    if (!request.connection) {
        start_path(server, event->id, &request);
        return;
    }

    struct path *path = find_connecting_path(server, event->id, &request);
    if (path)
        backlog_add(path, event->id);
    else
        reject(event->id, -ECONNRESET, "it fits no path that is connecting");
}
