/* What a path gets before it is admitted: queues, and memory that the client has no key for. */
#include <string.h>

#include "transport/server/internal.h"

enum {
    SMALLEST_SEND_QUEUE = 32
};

/* Less than a full queue of reads needs, to spare hosts with many CPUs: answers can wait.
 * Connection 0 carries no IO, but binds all windows at the start. Devices round up to a power of
 * two, and Soft-RoCE adds an entry before that. */
static unsigned send_queue_entries(const struct path *path, unsigned index)
{
    unsigned depth = path->geometry.queue_depth;

    if (index == 0)
        return (path->keys == RTRS_KEYS_PLAIN ? 0 : depth) + SMALLEST_SEND_QUEUE - 1;
    return MAX(depth, SMALLEST_SEND_QUEUE) - 1;
}

/* Room for all receives, and for the sends that an honest client can leave to be flushed. One that
 * makes the queue overflow loses only its own completions. */
static int completion_queue_size(const struct path *path)
{
    int receives = 2 * (path->geometry.queue_depth + RECEIVE_SLACK);
    int sends = 2 * (MAX_WORK_PER_ANSWER + 1) * path->geometry.queue_depth;
    int signalled_per_connection = 6;
    int all_sends =
        send_queue_entries(path, 0) + (path->connection_count - 1) * send_queue_entries(path, 1);

    return receives + MIN(sends + signalled_per_connection * path->connection_count, all_sends);
}

static int create_queues(struct path *path, struct ibv_context *context)
{
    struct ibv_srq_init_attr shared = {
        .attr = {.max_wr = path->geometry.queue_depth + RECEIVE_SLACK, .max_sge = 1},
    };
    int r = device_get(path->server, context, &path->device);

    if (r == 0)
        r = completions_init(&path->completions, context, completion_queue_size(path));
    if (r < 0)
        return r;
    path->pd = ibv_alloc_pd(context);
    if (!path->pd)
        return verbs_errno();
    path->srq = ibv_create_srq(path->pd, &shared);
    if (!path->srq)
        return verbs_errno();
    return region_new(path->pd, roundup(sizeof(struct path_messages), PAGE_BYTES),
                      IBV_ACCESS_LOCAL_WRITE, &path->messages);
}

void path_init_links(struct path *path)
{
    list_init(&path->poller_link);
    list_init(&path->busy_link);
    list_init(&path->pending_link);
    list_init(&path->sibling_link);
    list_init(&path->pending_connections);
}

/* Even if it fails, a path may come out; it is then the caller's to free. */
int path_new(struct rtrs_server *server, struct rdma_cm_id *id, const struct wire_connect *identity,
             const struct rtrs_geometry *geometry, struct path **out)
{
    struct path *path = calloc(1, sizeof(*path));

    if (!path)
        return -ENOMEM;
    path_init_links(path);
    list_append(&server->paths, &path->link);
    list_append(&server->unadmitted, &path->unadmitted_link);
    *out = path;

    path->server = server;
    path->keys = ((const struct listener *)id->context)->keys;
    path->identity = *identity;
    path->peer.socket = id->route.addr.dst_storage;
    rtrs_address_format(path->peer_text, &path->peer);
    path->geometry = *geometry;
    path->offset_bits = immediate_offset_bits(path->geometry.queue_depth);

    path->connections = calloc(le16toh(identity->connection_count), sizeof(*path->connections));
    if (!path->connections)
        return -ENOMEM;
    path->connection_count = le16toh(identity->connection_count);
    return create_queues(path, id->verbs);
}

/* Connection 0 has a receive queue of its own, so that IO cannot starve its heartbeats. */
int path_create_queue_pair(struct path *path, struct rdma_cm_id *id)
{
    uint16_t index = path->accepted;
    struct connection *connection = &path->connections[index];
    struct ibv_qp_init_attr attributes = {
        .qp_context = connection,
        .qp_type = IBV_QPT_RC,
        .send_cq = path->completions.cq,
        .recv_cq = path->completions.cq,
        .srq = index ? path->srq : NULL,
        .cap = {.max_send_wr = send_queue_entries(path, index), .max_send_sge = 1},
    };

    if (index == 0) {
        attributes.cap.max_recv_wr = path->geometry.queue_depth + RECEIVE_SLACK;
        attributes.cap.max_recv_sge = 1;
    }
    connection->path = path;
    connection->index = index;
    list_init(&connection->queue);
    list_init(&connection->link);
    /* One is kept for the mark that ends the draining. */
    connection->max_sends = attributes.cap.max_send_wr - 1;
    if (rdma_create_qp(id, path->pd, &attributes) < 0)
        return verbs_errno();
    /* Asking for this could fail, but a device tells what it gives unasked. */
    connection->sends_keys_inline = attributes.cap.max_inline_data >= sizeof(struct wire_new_key);
    return 0;
}

void path_add_connection(struct path *path, struct rdma_cm_id *id)
{
    struct connection *connection = &path->connections[path->accepted++];
    struct connection **bucket = &path->connections[id->qp->qp_num % path->connection_count].bucket;

    id->context = connection;
    connection->id = id;
    connection->qp_number = id->qp->qp_num;
    connection->next_in_bucket = *bucket;
    *bucket = connection;
}

/* A completion from the shared queue tells its connection only by the queue pair's number. */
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
    chunks_free(path);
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
        resources_add(&path->session->held, path_resources(path), -1);
        session_report_paths(path->session);
    }
    list_remove(&path->unadmitted_link);
    list_remove(&path->link);
    free(path->connections);
    free(path);
}
