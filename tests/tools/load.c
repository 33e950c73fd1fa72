/* load DEVICE_ID ROUNDS DEPTH SEED [cut|die]
 *
 * DEPTH streams each write random data of a random size to a region of their own and read it back,
 * until ROUNDS have been compared. Halfway, "cut" fails path 0 and "die" kills the process. */
#include <signal.h>
#include <string.h>

#include "blockd/frontend/rnbd_wire.h"
#include "tests/tools/probe.h"

struct load {
    struct rtrs_client *client;
    uint32_t device_id, region_bytes;
    unsigned to_start, compared, errors, mismatches;
};

struct stream {
    struct load *load;
    uint64_t sector, seed;
    uint32_t bytes;
    enum rtrs_kind next;
    bool busy;
};

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 32;
}

static bool holds_pattern(const struct stream *stream, const uint64_t *words)
{
    uint64_t state = stream->seed;

    for (size_t i = 0; i < stream->bytes / sizeof(*words); i++) {
        if (words[i] != next_random(&state))
            return false;
    }
    return true;
}

/* A write leaves its pattern in the buffer, so a read starts from a cleared one. */
static void fill(const struct stream *stream, uint64_t *words)
{
    uint64_t state = stream->seed;

    for (size_t i = 0; i < stream->bytes / sizeof(*words); i++)
        words[i] = stream->next == RTRS_WRITE ? next_random(&state) : 0;
}

static void step_done(struct rtrs_call *call, int status)
{
    struct stream *stream = call->user;
    struct load *load = stream->load;

    if (status)
        fprintf(stderr, "rnbd-probe: IO failed: %s\n", strerror(-status));
    load->errors += status != 0;
    if (call->kind == RTRS_READ) {
        load->mismatches += !status && !holds_pattern(stream, call->data);
        load->compared++;
    }
    stream->next = call->kind == RTRS_READ ? RTRS_WRITE : RTRS_READ;
    stream->busy = false;
}

static void step(struct stream *stream)
{
    struct load *load = stream->load;

    if (stream->busy || (stream->next == RTRS_WRITE && !load->to_start))
        return;
    struct rtrs_call *call = rtrs_client_take_call(load->client);
    if (!call)
        return;
    if (stream->next == RTRS_WRITE) {
        uint32_t sectors = load->region_bytes >> RNBD_SECTOR_SHIFT;
        stream->bytes = (next_random(&stream->seed) % sectors + 1) << RNBD_SECTOR_SHIFT;
        load->to_start--;
    }
    const struct rnbd_io message = {
        .header.type = htole16(RNBD_IO),
        .device_id = htole32(load->device_id),
        .sector = htole64(stream->sector),
        .op = htole32(stream->next == RTRS_READ ? RNBD_OP_READ : RNBD_OP_WRITE),
        .bytes = htole32(stream->bytes),
    };
    *call = (struct rtrs_call){stream->next, stream->bytes, call->data, step_done, stream};
    fill(stream, call->data);
    stream->busy = true;
    int r = rtrs_client_submit(load->client, call, &message, sizeof(message));
    if (r < 0)
        step_done(call, r);
}

static void disturb(struct rtrs_client *client, const char *how)
{
    if (strcmp(how, "die") == 0)
        raise(SIGKILL);
    client_path_fail(&client->paths[0], -ECONNABORTED);
}

void probe_load(struct rtrs_client *client, char **words)
{
    static struct stream streams[RTRS_MAX_QUEUE_DEPTH];
    unsigned rounds = probe_number(words[1]);
    size_t depth = MIN(probe_number(words[2]), ARRAY_COUNT(streams));
    const char *disturbance = words[4];
    struct load load = {
        .client = client,
        .device_id = probe_number(words[0]),
        .region_bytes = rtrs_client_geometry(client).max_io_bytes,
        .to_start = rounds,
    };

    for (size_t i = 0; i < depth; i++) {
        streams[i] = (struct stream){&load, i * load.region_bytes >> RNBD_SECTOR_SHIFT,
                                     probe_number(words[3]) << 32 | i, .next = RTRS_WRITE};
    }
    while (load.compared < rounds) {
        for (size_t i = 0; i < depth; i++)
            step(&streams[i]);
        if (disturbance && load.to_start <= rounds / 2 && client->paths[0].stats.inflight) {
            disturb(client, disturbance);
            disturbance = NULL;
        }
        rtrs_client_run(client, 100);
    }
    memset(streams, 0, sizeof(streams));
    printf("{\"compared\": %u, \"errors\": %u, \"mismatches\": %u}\n", load.compared, load.errors,
           load.mismatches);
}
