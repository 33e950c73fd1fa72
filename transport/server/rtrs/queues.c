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
        return (path->rtrs.keys == RTRS_KEYS_PLAIN ? 0 : depth) + SMALLEST_SEND_QUEUE - 1;
    return MAX(depth, SMALLEST_SEND_QUEUE) - 1;
}

/* Room for all receives, and for the sends that an honest client can leave to be flushed. A client
 * that makes the queue overflow loses only its own completions. */
static int completion_queue_size(const struct path *path)
{
    int receives = 2 * (path->rtrs.geometry.queue_depth + RECEIVE_SLACK);
    int sends = 2 * (MAX_WORK_PER_ANSWER + 1) * path->rtrs.geometry.queue_depth;
    int signalled_per_connection = 6;
    int all_sends =
        send_queue_entries(path, 0) + (path->connection_count - 1) * send_queue_entries(path, 1);

    return receives + MIN(sends + signalled_per_connection * path->connection_count, all_sends);
}

static size_t message_bytes(void)
{
    return roundup(sizeof(struct path_messages), PAGE_BYTES);
}

struct rtrs_resources rtrs_path_resources(const struct rtrs_geometry *geometry,
                                          uint32_t connections)
{
    size_t chunk_bytes = geometry->max_io_bytes + WIRE_HEADER_ROOM;

    return (struct rtrs_resources){1, connections, RTRS_REGIONS_PER_PATH,
                                   message_bytes() + geometry->queue_depth * chunk_bytes};
}

size_t rtrs_unauthenticated_bytes(const struct rtrs_geometry *geometry)
{
    return message_bytes() + geometry->queue_depth * SCRATCH_CHUNK_BYTES;
}

int queues_create(struct path *path, struct ibv_context *context)
{
    struct ibv_srq_init_attr shared = {
        .attr = {.max_wr = path->rtrs.geometry.queue_depth + RECEIVE_SLACK, .max_sge = 1},
    };
    int r = path_create_queues(path, context, completion_queue_size(path), message_bytes());

    if (r < 0)
        return r;
    path->srq = ibv_create_srq(path->pd, &shared);
    return path->srq ? 0 : verbs_errno();
}

/* Connection 0 has a receive queue of its own, so that IO cannot starve its heartbeats. */
int queues_add_pair(struct path *path, struct rdma_cm_id *id)
{
    struct ibv_qp_cap capacity = {.max_send_wr = send_queue_entries(path, path->accepted),
                                  .max_send_sge = 1};

    if (path->accepted == 0) {
        capacity.max_recv_wr = path->rtrs.geometry.queue_depth + RECEIVE_SLACK;
        capacity.max_recv_sge = 1;
    }
    return path_create_queue_pair(path, id, capacity);
}
