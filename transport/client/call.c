/* Calls: their buffers, the choice of a path, and failover. */
#include <string.h>

#include "transport/client/internal.h"

/* The first path sets the geometry. Later paths have to offer at least as much. */
int client_adopt_geometry(struct rtrs_client *client, struct rtrs_geometry offered)
{
    struct rtrs_geometry *own = &client->geometry;

    if (client->calls) {
        bool fits =
            offered.queue_depth >= own->queue_depth && offered.max_io_bytes >= own->max_io_bytes;
        return fits ? 0 : -EPROTO;
    }
    own->queue_depth = MIN(offered.queue_depth, RTRS_MAX_QUEUE_DEPTH);
    own->max_io_bytes = MIN(offered.max_io_bytes, RTRS_MAX_IO_BYTES) & -PAGE_BYTES;
    client->buffers = pages_map(own->queue_depth * client_buffer_bytes(client));
    client->calls = client->buffers ? calloc(own->queue_depth, sizeof(*client->calls)) : NULL;
    if (!client->calls)
        return -ENOMEM;
    for (uint32_t tag = 0; tag < own->queue_depth; tag++) {
        client->calls[tag].tag = tag;
        client->calls[tag].call.data = client->buffers + tag * client_buffer_bytes(client);
        list_append(&client->unused, &client->calls[tag].link);
    }
    return 0;
}

struct rtrs_call *rtrs_client_take_call(struct rtrs_client *client)
{
    struct client_call *call = list_first(&client->unused, struct client_call, link);

    if (!call)
        return NULL;
    list_remove(&call->link);
    return &call->call;
}

static uint64_t path_cost(const struct client_path *path)
{
    switch (path->client->config.policy) {
    case RTRS_MIN_INFLIGHT:
        return path->stats.inflight;
    case RTRS_MIN_LATENCY:
        return path->stats.latency_ns ?: UINT64_MAX; /* not measured yet */
    default:
        return 0;
    }
}

/* The search starts after the last choice, so paths of equal cost take turns. */
static struct client_path *choose_path(struct rtrs_client *client)
{
    unsigned count = client->config.path_count;
    struct client_path *best = NULL;

    for (unsigned i = 0; i < count; i++) {
        struct client_path *path = &client->paths[(client->next_path + i) % count];
        if (path->state == CLIENT_PATH_UP && !path->error &&
            (!best || path_cost(path) < path_cost(best)))
            best = path;
    }
    if (best)
        client->next_path = best - client->paths + 1;
    return best;
}

/* Puts the message and the header after the data, and returns where they end. Reads do not ask for
 * their key to be invalidated, because userspace cannot make such a key cheaply. */
static size_t lay_out(const struct client_path *path, const struct client_call *call)
{
    const struct rtrs_call *fields = &call->call;
    struct wire_header header = {
        .type = htole16(fields->kind == RTRS_READ ? WIRE_READ : WIRE_WRITE),
        .message_bytes = htole16(call->message_bytes),
        .buffer_count = htole16(fields->data_bytes > 0),
        .buffer = {htole64((uintptr_t)fields->data), htole32(path->link.buffers->rkey),
                   htole32(fields->data_bytes)},
    };
    size_t header_bytes = wire_header_bytes(fields->kind, fields->data_bytes);
    uint8_t *message = (uint8_t *)fields->data + fields->data_bytes;

    memcpy(message, call->message, call->message_bytes);
    memcpy(message + call->message_bytes, &header, header_bytes);
    return fields->data_bytes + call->message_bytes + header_bytes;
}

/* If posting fails, the path goes down and the call fails over like any other. */
static void send_on(struct client_path *path, struct client_call *call)
{
    struct client_link *link = &path->link;
    size_t start = call->call.kind == RTRS_READ ? call->call.data_bytes : 0;
    uint32_t header_offset = call->call.data_bytes + call->message_bytes;
    uint32_t tag_bits = (uint32_t)call->tag
                        << immediate_offset_bits(link->offer.geometry.queue_depth);
    struct ibv_sge buffer = {(uintptr_t)call->call.data + start, lay_out(path, call) - start,
                             link->buffers->lkey};
    struct ibv_send_wr work = {
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .sg_list = &buffer,
        .num_sge = 1,
        .imm_data = immediate_make(IMMEDIATE_REQUEST, tag_bits | header_offset),
        .wr.rdma = {link->chunks[call->tag].address + start, link->chunks[call->tag].key},
    };

    call->path = path;
    path->stats.inflight++;
    path->stats.requests++;
    link->next_connection = link->next_connection % path->client->config.io_connections + 1;
    client_post_send(&link->connections[link->next_connection], &work);
}

int rtrs_client_submit(struct rtrs_client *client, struct rtrs_call *fields, const void *message,
                       size_t message_bytes)
{
    struct client_call *call = CONTAINER_OF(fields, struct client_call, call);
    bool fits = message_bytes <= sizeof(call->message) &&
                fields->data_bytes <= client->geometry.max_io_bytes;
    struct client_path *path = fits ? choose_path(client) : NULL;

    if (!path) {
        list_append(&client->unused, &call->link);
        return fits ? -ENOTCONN : -EMSGSIZE;
    }
    if (message_bytes)
        memcpy(call->message, message, message_bytes);
    call->message_bytes = message_bytes;
    send_on(path, call);
    return 0;
}

void client_complete(struct client_call *call, int status)
{
    struct rtrs_client *client = call->path->client;

    call->path->stats.inflight--;
    call->path = NULL;
    client->completed++;
    call->call.done(&call->call, status);
    list_append(&client->unused, &call->link);
}

/* Call it after the path is disconnected. A call that is sent again keeps its tag, by which the
 * server recognises the duplicate. */
void client_fail_over(struct client_path *path)
{
    struct rtrs_client *client = path->client;

    for (uint32_t tag = 0; path->stats.inflight; tag++) {
        struct client_call *call = &client->calls[tag];
        if (call->path != path)
            continue;
        struct client_path *other = choose_path(client);
        if (!other) {
            client_complete(call, -EIO);
            continue;
        }
        path->stats.inflight--;
        path->stats.failovers++;
        send_on(other, call);
    }
}
