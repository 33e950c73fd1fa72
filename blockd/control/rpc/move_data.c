#include "blockd/control/rpc/move_data.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "blockd/control/rpc/errors.h"
#include "blockd/control/state/change.h"
#include "blockd/control/volumes/open.h"
#include "blockd/control/volumes/records.h"
#include "blockd/store/guard/guard.h"
#include "common/clock.h"
#include "common/os/pages.h"
#include "model/node_protocol.h"

enum {
    ZERO_RUN_BYTES = 64 * KIB,
    OBJECT_LOCK_TIMEOUT_MS = 5000,
    SEEK_MS = 2000,
    SLICE_BYTES = MIB,
    RESTING_MS = 3000, /* after this long, a request hurries to be answered in time */
};

struct run {
    uint64_t offset, bytes;
};

struct transfer {
    struct http_exchange *exchange;
    struct volume *volume;
    struct ring ring;
    uint8_t *buffer;
    uint64_t rests_until_ms;
};

static int run_slice(struct transfer *transfer, struct store_io *io)
{
    struct volume *volume = transfer->volume;
    const struct space_claim claim =
        space_claim_for_copy(io->op == STORE_WRITE ? volume->account : NULL, io, volume->thick);
    int r = space_claim_take(&claim);

    if (r < 0)
        return r;
    r = store_run(volume->store, &transfer->ring, io);
    space_claim_end(&claim);
    return r;
}

/* Reads into the buffer or writes from it, as background work. */
static int move_data(struct transfer *transfer, enum store_op op, struct run run)
{
    struct node *node = transfer->exchange->context;
    struct volume *volume = transfer->volume;

    for (uint64_t at = 0; at < run.bytes; at += SLICE_BYTES) {
        struct store_io io = {op, MIN(run.bytes - at, SLICE_BYTES), run.offset + at,
                              .data = transfer->buffer + at};
        int64_t began_ns = monotonic_ns();
        int r = run_slice(transfer, &io);

        if (r < 0)
            return r;
        uint64_t rest_ms =
            pool_rest_after(volume->slot->pool, op == STORE_READ ? QOS_READ : QOS_WRITE, io.bytes,
                            began_ns) /
            NS_PER_MS;
        if (rest_ms)
            latch_wait(&node->stopping, MIN(monotonic_ms() + rest_ms, transfer->rests_until_ms));
    }
    return 0;
}

/* Advances `offset` past holes. Returns 1 on reaching data, and 0 at the end of the volume or after
 * SEEK_MS. */
static int skip_holes(struct transfer *transfer, uint64_t *offset)
{
    uint64_t size_bytes = transfer->volume->size_bytes, until_ms = monotonic_ms() + SEEK_MS;
    int64_t found = 0;

    while (!found && *offset < size_bytes && monotonic_ms() < until_ms)
        found = store_find_data(transfer->volume->store, &transfer->ring, offset, size_bytes,
                                SLICE_BYTES);
    return MIN(found, 1);
}

/* Returns the length of the leading run of blocks that are all zeros (`of_zeros`), or that are not.
 * A block has ZERO_RUN_BYTES. */
static size_t span_of(const uint8_t *bytes, size_t count, bool of_zeros)
{
    static const uint8_t zeros[ZERO_RUN_BYTES];
    size_t span = 0;

    while (span < count &&
           (memcmp(bytes + span, zeros, MIN(count - span, ZERO_RUN_BYTES)) == 0) == of_zeros)
        span += ZERO_RUN_BYTES;
    return MIN(span, count);
}

static int reply_with_chunk(struct transfer *transfer, uint64_t offset, size_t count)
{
    AUTO(free_text) char *chunk = malloc(MOVE_CHUNK_MAX_BYTES);
    const uint64_t range_end = htole64(offset + count);

    if (!chunk)
        return -ENOMEM;
    char *end = mempcpy(chunk, &range_end, sizeof(range_end));
    for (size_t at = 0; (at += span_of(transfer->buffer + at, count - at, true)) < count;) {
        size_t bytes = span_of(transfer->buffer + at, count - at, false);

        end = mempcpy(end, &(struct run){htole64(offset + at), htole64(bytes)}, sizeof(struct run));
        end = mempcpy(end, transfer->buffer + at, bytes);
        at += bytes;
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not know AUTO
    return http_reply_bytes(transfer->exchange, "application/octet-stream", chunk, end - chunk);
}

static int send_chunk(struct transfer *transfer)
{
    uint64_t offset, size_bytes = transfer->volume->size_bytes;

    if (parse_count(http_query(transfer->exchange, "offset") ?: "", 0, size_bytes, &offset) < 0 ||
        offset % transfer->volume->block_bytes)
        return http_fail(transfer->exchange, 400, "invalid_request",
                         "The query needs the 'offset' of a block of the volume.");
    int r = skip_holes(transfer, &offset);
    size_t count = r > 0 ? MIN(size_bytes - offset, MOVE_CHUNK_RANGE_BYTES) : 0;
    if (count)
        r = move_data(transfer, STORE_READ, (struct run){offset, count});
    return r < 0 ? r : reply_with_chunk(transfer, offset, count);
}

static bool read_run(const struct volume *volume, const char *bytes, size_t count, struct run *run)
{
    if (count < sizeof(*run))
        return false;
    memcpy(run, bytes, sizeof(*run));
    *run = (struct run){le64toh(run->offset), le64toh(run->bytes)};
    return run->bytes && run->bytes <= MIN(count - sizeof(*run), MOVE_CHUNK_RANGE_BYTES) &&
           !((run->offset | run->bytes) % volume->block_bytes) &&
           run->offset <= volume->size_bytes && run->bytes <= volume->size_bytes - run->offset;
}

static int receive_chunk(struct transfer *transfer)
{
    struct http_exchange *exchange = transfer->exchange;
    struct run run;

    for (size_t at = sizeof(uint64_t); at < exchange->body_count; at += sizeof(run) + run.bytes) {
        if (!read_run(transfer->volume, exchange->body_bytes + at, exchange->body_count - at, &run))
            return http_fail(exchange, 400, "invalid_request", "The chunk is malformed.");
        memcpy(transfer->buffer, exchange->body_bytes + at + sizeof(run), run.bytes);
        int r = move_data(transfer, STORE_WRITE, run);
        if (r < 0)
            return r;
    }
    int r = transfer->volume->store->sync(transfer->volume->store);
    return r < 0 ? r : http_reply(exchange, 200, json_object());
}

/* Zeros that have been written count as data. What it has not found within SEEK_MS is left out. */
static int send_data_size(struct transfer *transfer)
{
    uint64_t size_bytes = transfer->volume->size_bytes, until_ms = monotonic_ms() + SEEK_MS;
    uint64_t offset = 0, data_bytes = 0;

    while (offset < size_bytes && monotonic_ms() < until_ms) {
        int64_t found =
            store_find_data(transfer->volume->store, &transfer->ring, &offset, size_bytes, GIB);
        if (found < 0)
            return found;
        offset += found;
        data_bytes += found;
    }
    return http_reply(transfer->exchange, 200,
                      json_pack("{sI}", "data_bytes", (json_int_t)data_bytes));
}

static int confirm_room(struct transfer *transfer)
{
    struct space_claim claim = {transfer->volume->account, .kind = CLAIM_COPY};

    if (parse_count(http_query(transfer->exchange, "data_bytes") ?: "", 0,
                    transfer->volume->size_bytes, &claim.bytes) < 0)
        return http_fail(transfer->exchange, 400, "invalid_request",
                         "The query needs 'data_bytes', up to the volume's size.");
    return space_claim_test(&claim) ?: http_reply(transfer->exchange, 200, json_object());
}

static int run_with_buffer(struct transfer *transfer, int (*work)(struct transfer *))
{
    int r = ring_init(&transfer->ring);

    if (r < 0)
        return r;
    transfer->buffer = pages_map(MOVE_CHUNK_RANGE_BYTES);
    r = transfer->buffer ? work(transfer) : -ENOMEM;
    if (transfer->buffer)
        munmap(transfer->buffer, MOVE_CHUNK_RANGE_BYTES);
    ring_destroy(&transfer->ring);
    return r;
}

static int with_volume(struct http_exchange *exchange, int (*work)(struct transfer *))
{
    struct node *node = exchange->context;
    const struct change request = {exchange->parameters[0],
                                   .deadline_ms = monotonic_ms() + OBJECT_LOCK_TIMEOUT_MS,
                                   .problem = &exchange->problem};
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct transfer transfer = {exchange, .rests_until_ms = monotonic_ms() + RESTING_MS};
    int r = object_lock_acquire(&lock, node, request.id, &request);

    r = r ?: volume_require_detached(node, &request);
    r = r ?: volume_acquire(node, request.id, &transfer.volume);
    if (r == -ENOENT)
        return http_fail(exchange, 404, "not_found", "There is no such volume.");
    if (r == 0) {
        r = volume_require_usable(node, transfer.volume) ?: run_with_buffer(&transfer, work);
        volume_release(node, transfer.volume);
    }
    return r < 0 ? rpc_report_failure(exchange, r) : 0;
}

int rpc_get_chunk(struct http_exchange *exchange)
{
    return with_volume(exchange, send_chunk);
}

int rpc_put_chunk(struct http_exchange *exchange)
{
    if (!id_is_valid(exchange->parameters[0], "mov"))
        return http_fail(exchange, 400, "invalid_request", "The path needs an ID like mov_….");
    return with_volume(exchange, receive_chunk);
}

int rpc_get_data_size(struct http_exchange *exchange)
{
    return with_volume(exchange, send_data_size);
}

int rpc_get_room(struct http_exchange *exchange)
{
    return with_volume(exchange, confirm_room);
}
