/* What an honest client never does. All of it happens on path 0. */
#include <poll.h>
#include <string.h>

#include "tests/tools/probe.h"

enum {
    CM_TIMEOUT_MS = 30000,
    FIRST_FLOOD_PORT = 20000,
};

/* The last call's buffer. A test that misbehaves never has so many calls that it would be used. */
static void *staging_area(struct rtrs_client *client)
{
    return client->calls[client->geometry.queue_depth - 1].call.data;
}

static struct ibv_sge stage(struct rtrs_client *client, const char *hex)
{
    void *bytes = staging_area(client);

    return (struct ibv_sge){(uintptr_t)bytes,
                            probe_bytes(hex, bytes, client->geometry.max_io_bytes),
                            client->paths[0].link.buffers->lkey};
}

/* The server may have closed the path over an earlier command. */
static bool is_down(const struct rtrs_client *client)
{
    bool is_up = rtrs_client_path_stats(client, 0).connected;

    if (!is_up)
        printf("{}\n");
    return !is_up;
}

static void post(struct rtrs_client *client, struct ibv_send_wr *work)
{
    work->num_sge = work->sg_list->length > 0;
    client_post_send(&client->paths[0].link.connections[1], work);
    printf("{}\n");
}

/* raw TAG OFFSET HEX IMMEDIATE [KEY ADDRESS]: writes any bytes with any immediate. */
void probe_raw(struct rtrs_client *client, char **words)
{
    if (is_down(client))
        return;
    struct remote_chunk chunk = client->paths[0].link.chunks[probe_number(words[0])];
    struct ibv_sge buffer = stage(client, words[2]);

    if (words[4])
        chunk = (struct remote_chunk){probe_number(words[5]), probe_number(words[4])};
    post(client, &(struct ibv_send_wr){
                     .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                     .sg_list = &buffer,
                     .imm_data = htobe32(probe_number(words[3])),
                     .wr.rdma = {chunk.address + probe_number(words[1]), chunk.key},
                 });
}

/* place TAG OFFSET HEX [OTHER_HEX COUNT IMMEDIATE]: writes bytes without telling the server. With
 * the optional words it does tell, and then rewrites the bytes COUNT times, with HEX and OTHER_HEX
 * in turn. */
void probe_place(struct rtrs_client *client, char **words)
{
    if (is_down(client))
        return;
    struct remote_chunk chunk = client->paths[0].link.chunks[probe_number(words[0])];
    struct ibv_sge buffers[2] = {stage(client, words[2])};
    uint64_t rewrites = words[3] ? probe_number(words[4]) : 0;

    buffers[1] = buffers[0];
    buffers[1].addr += buffers[0].length;
    if (words[3])
        probe_bytes(words[3], (char *)staging_area(client) + buffers[0].length, buffers[0].length);
    for (uint64_t turn = 0; turn <= rewrites; turn++) {
        bool tells = words[3] && turn == 0;
        client_post_send(&client->paths[0].link.connections[1],
                         &(struct ibv_send_wr){
                             .opcode = tells ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
                             .sg_list = &buffers[turn % 2],
                             .num_sge = 1,
                             .imm_data = tells ? htobe32(probe_number(words[5])) : 0,
                             .wr.rdma = {chunk.address + probe_number(words[1]), chunk.key},
                         });
    }
    printf("{}\n");
}

/* send HEX: a SEND where only RDMA writes belong. */
void probe_send(struct rtrs_client *client, char **words)
{
    struct ibv_sge buffer = stage(client, words[0]);

    post(client, &(struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = &buffer});
}

/* key TAG: the chunk's key and address, for use where they do not belong. */
void probe_key(struct rtrs_client *client, char **words)
{
    const struct remote_chunk *chunk = &client->paths[0].link.chunks[probe_number(words[0])];

    printf("[%u, %ju]\n", chunk->key, (uintmax_t)chunk->address);
}

/* deaf: stays connected, but answers nothing until its input ends. */
void probe_stop_receiving(UNUSED struct rtrs_client *client, UNUSED char **words)
{
    printf("{}\n");
    while (getchar() != EOF)
        continue;
}

static struct cm_event await_event(struct rdma_event_channel *channel)
{
    struct cm_event event = {.type = RDMA_CM_EVENT_UNREACHABLE};

    poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, CM_TIMEOUT_MS);
    cm_next_event(channel, &event);
    return event;
}

/* Returns the errno in the server's reply, or -1 if there was none. */
static int connect_with(struct rdma_event_channel *channel, struct rdma_cm_id *id,
                        struct rtrs_address *source, struct rtrs_address *address, const char *hex)
{
    uint8_t data[sizeof(struct wire_connect)];
    struct rdma_conn_param parameters = {.private_data = data,
                                         .private_data_len = probe_bytes(hex, data, sizeof(data))};
    struct ibv_qp_init_attr queues = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 0}};
    struct wire_accept reply;

    if (rdma_resolve_addr(id, (void *)source, (void *)address, CM_TIMEOUT_MS) ||
        await_event(channel).status || rdma_resolve_route(id, CM_TIMEOUT_MS) ||
        await_event(channel).status || rdma_create_qp(id, NULL, &queues) ||
        rdma_connect(id, &parameters))
        return -1;
    struct cm_event event = await_event(channel);
    memcpy(&reply, event.data, sizeof(reply));
    return wire_is_compatible(reply.magic, reply.version) ? -(int16_t)le16toh(reply.status) : -1;
}

/* ADDRESS HEX...: connects once with each private data, prints the errnos, and holds the
 * connections until its input ends. */
int probe_connect_raw(char **words)
{
    struct rdma_cm_id *ids[64];
    struct rdma_event_channel *channel;
    struct rtrs_address address;
    size_t count = 0;

    if (rtrs_address_parse(*words++, &address) < 0 || cm_channel_new(&channel) < 0)
        return 2;
    printf("[");
    for (; words[count] && count < ARRAY_COUNT(ids); count++) {
        if (cm_id_new(channel, &address, NULL, &ids[count]) < 0)
            break;
        printf("%s%d", count ? ", " : "",
               connect_with(channel, ids[count], NULL, &address, words[count]));
    }
    printf("]\n");
    while (getchar() != EOF)
        continue;
    while (count)
        cm_id_free(ids[--count]);
    rdma_destroy_event_channel(channel);
    return 0;
}

struct half_open {
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id;
};

static void half_open_done(struct half_open *connection)
{
    cm_id_free(connection->id);
    if (connection->channel)
        rdma_destroy_event_channel(connection->channel);
    *connection = (struct half_open){0};
}

/* ADDRESS HEX: connects without a pause and holds what is accepted, until its input ends. It
 * prints the first refusal. It keeps out of the ephemeral ports, because a kernel client on the
 * same machine reconnects only from the port that it had before. */
int probe_flood(char **words)
{
    static struct half_open held[256];
    struct rtrs_address address;
    bool was_refused = false;
    size_t count = 0;

    if (rtrs_address_parse(words[0], &address) < 0)
        return 2;
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0) {
        struct half_open *next = &held[count % ARRAY_COUNT(held)];
        half_open_done(next);
        if (cm_channel_new(&next->channel) < 0 ||
            cm_id_new(next->channel, &address, NULL, &next->id) < 0)
            return 2;
        struct rtrs_address source = address;
        ((struct sockaddr_in *)&source)->sin_port = htobe16(FIRST_FLOOD_PORT + (next - held));
        int refusal = connect_with(next->channel, next->id, &source, &address, words[1]);
        count += !refusal;
        if (refusal && !was_refused)
            printf("{\"held\": %zu, \"errno\": %d}\n", count, refusal);
        was_refused |= refusal;
    }
    for (size_t i = 0; i < ARRAY_COUNT(held); i++)
        half_open_done(&held[i]);
    return 0;
}
