/* What a path gets before it is admitted: queues, and memory that the client has no key for. */
#include "transport/server/internal.h"

void path_init_links(struct path *path)
{
    list_init(&path->backlog_link);
    list_init(&path->closing_link);
    list_init(&path->poller_link);
    list_init(&path->busy_link);
    list_init(&path->pending_link);
    list_init(&path->sibling_link);
    list_init(&path->pending_connections);
}

struct path *path_new(struct rtrs_server *server, struct rdma_cm_id *id, uint16_t connections)
{
    const struct listener *listener = id->context;
    struct path *path = calloc(1, sizeof(*path));

    if (path)
        path->connections = calloc(connections, sizeof(*path->connections));
    if (!path || !path->connections) {
        free(path);
        return NULL;
    }
    path_init_links(path);
    list_append(&server->paths, &path->link);
    list_append(&server->unadmitted, &path->unadmitted_link);
    path->server = server;
    path->serial = ++server->last_serial;
    path->protocol = listener->protocol;
    path->keys = listener->keys;
    path->peer.socket = id->route.addr.dst_storage;
    rtrs_address_format(path->peer_text, &path->peer);
    path->connection_count = connections;
    return path;
}

int path_create_queues(struct path *path, int completions, size_t message_bytes, unsigned access)
{
    struct ibv_context *context = path->connections[0].id->verbs;
    int r = completions_init(&path->completions, context, completions);

    if (r < 0)
        return r;
    path->pd = ibv_alloc_pd(context);
    if (!path->pd)
        return verbs_errno();
    return region_new(path->pd, message_bytes, access, &path->messages);
}

void connection_init(struct connection *connection, struct path *path, struct rdma_cm_id *id)
{
    connection->path = path;
    connection->id = id;
    connection->index = path->accepted;
    list_init(&connection->queue);
    list_init(&connection->link);
    id->context = connection;
}

int connection_create_queue_pair(struct connection *connection, struct ibv_qp_cap capacity)
{
    const struct path *path = connection->path;
    struct ibv_qp_init_attr attributes = {
        .qp_context = connection,
        .qp_type = IBV_QPT_RC,
        .send_cq = path->completions.cq,
        .recv_cq = path->completions.cq,
        .srq = capacity.max_recv_wr ? NULL : path->srq,
        .cap = capacity,
    };

    connection->qp = ibv_create_qp(path->pd, &attributes);
    if (!connection->qp)
        return verbs_errno();
    /* One entry is kept free for the mark that ends the draining; see teardown.c. */
    connection->max_sends = capacity.max_send_wr - 1;
    /* Asking for inline data could make the creation fail, so this takes what the device gives by
     * default. */
    connection->max_inline_bytes = attributes.cap.max_inline_data;
    connection->posts_empty_apart = path->abilities->posts_empty_apart;
    return cm_move(connection, IBV_QPS_INIT);
}

void path_add_connection(struct connection *connection)
{
    struct path *path = connection->path;
    uint32_t number = connection->qp->qp_num;
    struct connection **bucket = &path->connections[number % path->connection_count].bucket;

    path->accepted++;
    connection->qp_number = number;
    connection->next_in_bucket = *bucket;
    *bucket = connection;
}

/* A completion from the shared queue identifies its connection only by the queue pair's number. */
struct connection *path_find_connection(const struct path *path, uint32_t qp_number)
{
    struct connection *connection = path->connections[qp_number % path->connection_count].bucket;

    while (connection && connection->qp_number != qp_number)
        connection = connection->next_in_bucket;
    return connection;
}

void path_free(struct path *path)
{
    /* The IDs go last, because they keep the context of a removed device open. */
    assert(path->destroyed == path->accepted);
    path->protocol->release(path);
    region_free(path->messages);
    if (path->srq)
        ibv_destroy_srq(path->srq);
    completions_destroy(&path->completions);
    if (path->pd)
        ibv_dealloc_pd(path->pd);
    device_put(path->device);
    for (unsigned i = 0; i < path->accepted; i++)
        cm_id_free(path->connections[i].id);

    if (path->session) {
        resources_add(&path->session->held, path->needs, -1);
        session_report_paths(path->session);
    }
    list_remove(&path->closing_link);
    list_remove(&path->unadmitted_link);
    list_remove(&path->link);
    free(path->connections);
    free(path);
}
