/* The sizes of a path's queues and memory. */
#include "transport/server/rtrs/internal.h"

enum {
    SMALLEST_SEND_QUEUE = 32
};

/* A send queue is smaller than a full queue of reads would need. That saves memory for hosts with
 * many CPUs, and answers can wait for room. Connection 0 carries no IO, but binds all memory
 * windows at the start. Devices round the size up to a power of two, and Soft-RoCE adds an entry
 * before it rounds. */
static unsigned send_queue_entries(const struct path *path, unsigned index)
{
    unsigned depth = path->rtrs.geometry.queue_depth;

    if (index == 0)
        return (path->keys == RTRS_KEYS_PLAIN ? 0 : depth) + SMALLEST_SEND_QUEUE - 1;
    return MAX(depth, SMALLEST_SEND_QUEUE) - 1;
}

/* Room for all receives, and for the sends that an honest client can leave to be flushed. A client
 * that makes the queue overflow loses only its own completions. */
static int completion_queue_size(const struct path *path)
{
    int receives = (connections_with_own_receives(path) + path->abilities->shares_receives) *
                   receives_per_queue(path);
    int sends = 2 * (MAX_WORK_PER_ANSWER + 1) * path->rtrs.geometry.queue_depth;
    /* On iWARP, Chelsio also flushes the sends that have completed since the last signal. */
    int per_connection = 6 + (path->abilities->is_iwarp ? send_queue_entries(path, 1) / 4 : 0);
    int all_sends =
        send_queue_entries(path, 0) + (path->connection_count - 1) * send_queue_entries(path, 1);

    return receives + MIN(sends + per_connection * path->connection_count, all_sends);
}

static size_t message_bytes(void)
{
    return roundup(sizeof(struct path_messages), PAGE_BYTES);
}

static uint64_t bytes_beside_chunks(const struct rtrs_geometry *geometry, uint32_t connections)
{
    return message_bytes() + (connections + RINGS_PER_PATH) * ring_bytes(geometry->queue_depth);
}

struct rtrs_resources rtrs_path_resources(const struct rtrs_geometry *geometry,
                                          uint32_t connections)
{
    size_t chunk_bytes = geometry->max_io_bytes + WIRE_HEADER_ROOM;

    return (struct rtrs_resources){1, connections, RTRS_REGIONS_PER_PATH,
                                   bytes_beside_chunks(geometry, connections) +
                                       geometry->queue_depth * chunk_bytes};
}

uint64_t rtrs_unauthenticated_bytes(const struct rtrs_geometry *geometry, uint32_t connections)
{
    return bytes_beside_chunks(geometry, connections) +
           (uint64_t)geometry->queue_depth * SCRATCH_CHUNK_BYTES;
}

/* Without a shared queue, closing the path flushes the receives of every connection. A completion
 * queue that could not hold them would overflow each time, which a card treats as a fault. */
int queues_create(struct path *path)
{
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = receives_per_queue(path), .max_sge = 1}};
    int size = completion_queue_size(path);

    if (!path->abilities->shares_receives && size > path->abilities->limits.max_cqe)
        return -E2BIG;
    int r = path_create_queues(path, size, message_bytes(), IBV_ACCESS_LOCAL_WRITE);
    if (r < 0 || !path->abilities->shares_receives)
        return r;
    path->srq = ibv_create_srq(path->pd, &shared);
    return path->srq ? 0 : verbs_errno();
}

int queues_add_pair(struct connection *connection)
{
    const struct path *path = connection->path;
    struct ibv_qp_cap capacity = {.max_send_wr = send_queue_entries(path, connection->index),
                                  .max_send_sge = 1};

    if (connection->index < connections_with_own_receives(path)) {
        capacity.max_recv_wr = receives_per_queue(path);
        capacity.max_recv_sge = 1;
    }
    return connection_create_queue_pair(connection, capacity);
}
