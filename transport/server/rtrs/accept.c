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

static void reject(struct rdma_cm_id *id, struct path *new_path, int status, const char *reason)
{
    struct wire_accept reply = reply_with(status);

    cm_reject(id, new_path, &reply, sizeof(reply), reason);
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
    };

    reply.queue_depth = htole16(path->rtrs.geometry.queue_depth);
    reply.max_io_bytes = htole32(path->rtrs.geometry.max_io_bytes);
    reply.header_room = htole32(WIRE_HEADER_ROOM);
    reply.flags = htole32(path->rtrs.keys == RTRS_KEYS_PER_IO ? WIRE_FLAG_NEW_RKEY : 0);

    int r = queues_add_pair(path, id);
    if (r == 0 && !path->accepted)
        r = post_info_receive(path, id->qp);
    return r < 0 ? r : cm_accept(path, id, parameters);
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
            path->accepted == le16toh(request->connection) &&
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

static int prepare_path(struct path *path, struct rdma_cm_id *id,
                        const struct wire_connect *request, struct rtrs_geometry geometry)
{
    path->rtrs.keys = ((const struct listener *)id->context)->keys;
    path->rtrs.identity = *request;
    path->rtrs.geometry = geometry;
    path->rtrs.offset_bits = immediate_offset_bits(geometry.queue_depth);
    path->needs = rtrs_path_resources(&geometry, path->connection_count);
    return queues_create(path, id->verbs);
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
    const char *reason =
        is_known ? NULL : budget_refuses_unauthenticated(server, &source, connections);
    struct path *path = NULL;

    if (reason) {
        reject(id, NULL, -EAGAIN, reason);
        return;
    }
    int r = path_new(server, id, connections, &path);
    r = r ?: prepare_path(path, id, request, geometry);
    r = r ?: accept_connection(path, id);
    if (r < 0) {
        reject(id, path, r, strerror(-r));
        return;
    }
    path->is_known = is_known;
    admit_await(path);
}

void accept_requested(struct rtrs_server *server, const struct cm_event *event)
{
    struct wire_connect request;
    const char *reason;

    int r = handshake_read_connect(event->data, event->data_bytes,
                                   server->config.max_connections_per_path, &request, &reason);
    if (r < 0) {
        reject(event->id, NULL, r, reason);
        return;
    }
    if (!request.connection) {
        start_path(server, event->id, &request);
        return;
    }

    struct path *path = find_connecting_path(server, event->id, &request);
    if (!path) {
        reject(event->id, NULL, -ECONNRESET, "it fits no path that is connecting");
        return;
    }
    r = accept_connection(path, event->id);
    if (r < 0) {
        reject(event->id, NULL, r, strerror(-r));
        path_close(path, "one of its connections could not be accepted");
    }
}
