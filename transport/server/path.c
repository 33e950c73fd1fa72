/* What a path gets before it is admitted: queues, and memory that the client has no key for. */
#include "common/clock.h"
#include "transport/server/internal.h"

void path_init_links(struct path *path)
{
    list_init(&path->poller_link);
    list_init(&path->busy_link);
    list_init(&path->pending_link);
    list_init(&path->sibling_link);
    list_init(&path->pending_connections);
}

int path_new(struct rtrs_server *server, struct rdma_cm_id *id, uint16_t connections,
             struct path **out)
{
    struct path *path = calloc(1, sizeof(*path));

    if (!path)
        return -ENOMEM;
    path_init_links(path);
    list_append(&server->paths, &path->link);
    list_append(&server->unadmitted, &path->unadmitted_link);
    *out = path;

    path->server = server;
    path->protocol = ((const struct listener *)id->context)->protocol;
    path->deadline_ms = monotonic_ms() + server->config.handshake_timeout_ms;
    path->peer.socket = id->route.addr.dst_storage;
    rtrs_address_format(path->peer_text, &path->peer);
    path->connections = calloc(connections, sizeof(*path->connections));
    if (!path->connections)
        return -ENOMEM;
    path->connection_count = connections;
    return 0;
}

int path_create_queues(struct path *path, struct ibv_context *context, int completions,
                       size_t message_bytes)
{
    int r = device_get(path->server, context, &path->device);

    if (r == 0)
        r = completions_init(&path->completions, context, completions);
    if (r < 0)
        return r;
    path->pd = ibv_alloc_pd(context);
    if (!path->pd)
        return verbs_errno();
    return region_new(path->pd, message_bytes, IBV_ACCESS_LOCAL_WRITE, &path->messages);
}

int path_create_queue_pair(struct path *path, struct rdma_cm_id *id, struct ibv_qp_cap capacity)
{
    struct connection *connection = &path->connections[path->accepted];
    struct ibv_qp_init_attr attributes = {
        .qp_context = connection,
        .qp_type = IBV_QPT_RC,
        .send_cq = path->completions.cq,
        .recv_cq = path->completions.cq,
        .srq = capacity.max_recv_wr ? NULL : path->srq,
        .cap = capacity,
    };

    connection->path = path;
    connection->id = id;
    connection->index = path->accepted;
    list_init(&connection->queue);
    list_init(&connection->link);
    /* One entry is kept free for the mark that ends the draining; see teardown.c. */
    connection->max_sends = capacity.max_send_wr - 1;
    if (rdma_create_qp(id, path->pd, &attributes) < 0)
        return verbs_errno();
    /* Asking for inline data could make the creation fail, so this takes what the device gives by
     * default. */
    connection->max_inline_bytes = attributes.cap.max_inline_data;
    return 0;
}

void path_add_connection(struct path *path, struct rdma_cm_id *id)
{
    struct connection *connection = &path->connections[path->accepted++];
    struct connection **bucket = &path->connections[id->qp->qp_num % path->connection_count].bucket;

    id->context = connection;
    connection->qp_number = id->qp->qp_num;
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
    /* Queue pairs go first, so that nothing can reach the memory. The IDs go last, because they
     * keep the context of a removed device open. */
    for (unsigned i = 0; i < path->accepted; i++)
        rdma_destroy_qp(path->connections[i].id);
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
    list_remove(&path->unadmitted_link);
    list_remove(&path->link);
    free(path->connections);
    free(path);
}
