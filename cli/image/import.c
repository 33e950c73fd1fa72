/* `volume import`: zeroes the whole volume, and then writes the parts of the image that are not
 * zeros. */
#include <inttypes.h>
#include <string.h>

#include "cli/core/request.h"
#include "cli/image/blocks.h"
#include "cli/image/image.h"
#include "cli/image/source.h"
#include "cli/output/terminal.h"
#include "common/units.h"

#define VOLUMES(call) "tenants", (call)->tenant, "volumes"
#define ATTACHMENT_NAME "import"

enum {
    STATUS_CREATED = 201,
    ZEROING_BYTES = GIB,
};

struct import {
    struct transfer transfer;
    struct source source;
    bool force;
    bool has_created, has_written;
};

static int refuse_size(struct import *import, uint64_t volume_bytes)
{
    char size[SIZE_TEXT_SIZE];

    return usage_error(import->transfer.call, "%s is larger than the volume, which has %s",
                       import->source.name, format_size(size, volume_bytes));
}

/* A `block_bytes` of 0 leaves the choice to the API. */
static int create_volume(struct import *import, uint64_t bytes, uint64_t block_bytes)
{
    struct invocation *call = import->transfer.call;
    const char *pool = option_value(call->line, OPTION_POOL);
    json_auto_t *body = json_pack(pool ? "{s:s, s:I, s:s}" : "{s:s, s:I}", "name", call->operand,
                                  "size_bytes", (json_int_t)bytes, "pool", pool);

    if (!body)
        return usage_error(call, "the name or the pool is not UTF-8 text");
    if (block_bytes)
        json_object_set_new(body, "block_bytes", json_integer(block_bytes));
    int r =
        client_call(&call->client, "POST", CLIENT_PATH(VOLUMES(call)), body, NULL, &call->error);
    import->has_created = r == STATUS_CREATED;
    return MIN(r, 0);
}

/* `*volume` stays NULL if there is none. */
static int find_volume(struct invocation *call, json_t **volume)
{
    int r = client_call(&call->client, "GET", CLIENT_PATH(VOLUMES(call), call->operand), NULL,
                        volume, &call->error);

    if (r != -ENOENT)
        return MIN(r, 0);
    call->error = (struct client_error){0};
    return 0;
}

static int read_chosen_blocks(struct invocation *call, uint64_t *bytes)
{
    if (!switch_is_on(call, OPTION_BLOCK_SIZE))
        return 0;
    int r = size_option(call, OPTION_BLOCK_SIZE, bytes);
    if (r == 0 && *bytes != SMALL_BLOCK_BYTES && *bytes != LARGE_BLOCK_BYTES)
        return usage_error(call, "--block-size is 512 or 4096");
    return r;
}

/* Gives the block size of the existing volume, or the one to create it with. The user's choice
 * overrides what the image seems to need. */
static int choose_block_size(struct import *import, const json_t *volume, uint64_t *bytes)
{
    struct invocation *call = import->transfer.call;
    uint64_t chosen = 0, present = json_count(volume, "block_bytes");
    struct block_need need = {0};
    struct error misfit;
    int r = read_chosen_blocks(call, &chosen)
                ?: blocks_find_need(&import->source, &need, &call->error.message);

    if (r < 0)
        return r;
    if (chosen && present && chosen != present)
        return client_fail(&call->error, -EEXIST,
                           "%s has blocks of %" PRIu64 " bytes, which cannot be changed",
                           call->operand, present);
    *bytes = chosen ?: present ?: need.bytes;
    if (!need.bytes || need.bytes == *bytes)
        return 0;
    error_format(&misfit, "%s holds %s, which %s blocks of %u bytes, but those of %s have %" PRIu64,
                 import->source.name, need.cause, need.is_guess ? "may need" : "needs", need.bytes,
                 call->operand, *bytes);
    if (!chosen && !need.is_guess)
        return client_fail(&call->error, -EEXIST,
                           "%s; import into a new volume, or insist with --block-size %" PRIu64,
                           misfit.text, present);
    terminal_note("%s", misfit.text);
    return 0;
}

/* With --size or --pool, the create is sent even if the volume exists, so that the API checks those
 * options against it. */
static int provide_volume(struct import *import)
{
    struct invocation *call = import->transfer.call;
    uint64_t bytes = roundup(import->source.size_bytes, TRANSFER_BLOCK_BYTES), block_bytes = 0;
    json_auto_t *volume = NULL;
    int r = switch_is_on(call, OPTION_SIZE) ? size_option(call, OPTION_SIZE, &bytes) : 0;

    if (r == 0)
        r = find_volume(call, &volume) ?: choose_block_size(import, volume, &block_bytes);
    if (r < 0 || (volume && !switch_is_on(call, OPTION_SIZE) && !switch_is_on(call, OPTION_POOL)))
        return r;
    if (!switch_is_on(call, OPTION_SIZE) && import->source.is_pipe)
        return usage_error(call, "a pipe has no size, so a new volume needs --size");
    return bytes < import->source.size_bytes ? refuse_size(import, bytes)
                                             : create_volume(import, bytes, block_bytes);
}

/* Two imports that shared the attachment would mix their images. */
static int attach_alone(struct import *import)
{
    struct transfer *transfer = &import->transfer;
    struct client_error *error = &transfer->call->error;
    int r = transfer_attach(transfer, "rw");

    if (r == 0 && !transfer->attachment.created && import->force) {
        r = attachment_delete(&transfer->key, transfer->attachment.id, error);
        if (r == 0)
            r = transfer_attach(transfer, "rw");
    }
    if (r == 0 && !transfer->attachment.created)
        return client_fail(error, -EBUSY,
                           "another import into %s is running or was killed; --force ends it",
                           transfer->key.volume);
    return r < 0 ? r : transfer_connect(transfer);
}

static int empty_volume(struct import *import)
{
    struct transfer *transfer = &import->transfer;
    uint64_t start = 0, end;
    int r = transfer_find_data(transfer, &start, &end);

    if (r == 0 && start < transfer->size_bytes && !import->force)
        return client_fail(&transfer->call->error, -EEXIST, "%s holds data; --force replaces it",
                           transfer->key.volume);
    while (r == 0 && start < transfer->size_bytes) {
        uint64_t bytes = MIN(transfer->size_bytes - start, ZEROING_BYTES);
        import->has_written = true;
        r = transfer_check(transfer, nbd_aio_zero(transfer->handle, bytes, start,
                                                  chunk_request(transfer->chunks), 0));
        start += bytes;
        if (r == 0)
            r = transfer_await(transfer, transfer->chunks);
        if (r == 0)
            r = transfer_find_data(transfer, &start, &end);
    }
    return r;
}

static int flush_volume(struct transfer *transfer)
{
    int r = transfer_check(transfer,
                           nbd_aio_flush(transfer->handle, chunk_request(transfer->chunks), 0));

    return r < 0 ? r : transfer_await(transfer, transfer->chunks);
}

/* Writes with FUA. Otherwise the node could lose its cache before a reconnect, when we no longer
 * have the chunk to send again. */
static int64_t request_writes(struct nbd_handle *handle, struct chunk *chunk)
{
    int64_t result = 0;

    for (size_t start = 0, bytes; result >= 0 && (bytes = chunk_find_data(chunk, &start));
         start += bytes)
        result = nbd_aio_pwrite(handle, chunk->data + start, bytes, chunk->offset + start,
                                chunk_request(chunk), LIBNBD_CMD_FLAG_FUA);
    return result;
}

static int send_chunk(struct import *import, struct chunk *chunk)
{
    struct transfer *transfer = &import->transfer;

    if (import->source.position > transfer->size_bytes)
        return refuse_size(import, transfer->size_bytes);
    for (size_t start = 0, bytes; (bytes = chunk_find_data(chunk, &start)); start += bytes) {
        import->has_written = true;
        transfer->data_bytes += bytes;
    }
    progress_show(&transfer->progress, import->source.position);
    return transfer_send(transfer, chunk);
}

static int send_image(struct import *import)
{
    struct transfer *transfer = &import->transfer;
    int r = 0;

    /* Allow reconnects only from here on. A zeroing request that was held up on an old connection
     * could land on top of the image. */
    transfer->request = request_writes;
    for (size_t turn = 0; r == 0; turn++) {
        struct chunk *chunk = &transfer->chunks[turn % TRANSFER_CHUNKS];
        r = transfer_await(transfer, chunk);
        if (r == 0)
            r = source_read(&import->source, chunk, &transfer->call->error.message);
        if (r == 0 && !chunk->bytes)
            break;
        if (r == 0)
            r = send_chunk(import, chunk);
    }
    for (size_t i = 0; r == 0 && i < TRANSFER_CHUNKS; i++)
        r = transfer_await(transfer, &transfer->chunks[i]);
    return r;
}

static int fill_volume(struct import *import)
{
    struct transfer *transfer = &import->transfer;
    int r = attach_alone(import);

    if (r == 0 && import->source.size_bytes > transfer->size_bytes)
        r = refuse_size(import, transfer->size_bytes);
    if (r == 0)
        r = empty_volume(import) ?: flush_volume(transfer);
    if (!import->source.is_pipe)
        transfer->progress.total_bytes = import->source.size_bytes;
    if (r == 0)
        r = send_image(import);
    if (r == 0)
        progress_show(&transfer->progress, transfer->progress.total_bytes);
    return r;
}

/* False once a forced import has replaced our attachment, and also if that cannot be found out. */
static bool still_owns_volume(struct import *import)
{
    const struct attachment *attachment = &import->transfer.attachment;
    struct client_error ignored;
    char id[ID_SIZE];

    if (!attachment->id)
        return true;
    return attachment->created && attachment_find(&import->transfer.key, id, &ignored) > 0 &&
           strcmp(id, attachment->id) == 0;
}

/* Cleans up after a failure, so that a partial image is not taken for a whole one. */
static void discard_partial_import(struct import *import, bool may_delete)
{
    struct invocation *call = import->transfer.call;
    struct client_error ignored;

    if (may_delete &&
        client_call(&call->client, "DELETE",
                    CLIENT_QUERY(CLIENT_PATH(VOLUMES(call), call->operand), "purge", "true"), NULL,
                    NULL, &ignored) >= 0)
        return;
    if (import->has_written)
        error_format(&call->error.message, "%s; %s may hold only part of the image",
                     call->error.message.text, call->operand);
}

int import_volume(struct invocation *call)
{
    struct import import = {transfer_init(call, ATTACHMENT_NAME),
                            .force = switch_is_on(call, OPTION_FORCE)};
    int r = source_open(&import.source, option_value(call->line, OPTION_FILE),
                        switch_is_on(call, OPTION_RAW), &call->error.message);

    if (r == 0)
        r = provide_volume(&import);
    if (r == 0)
        r = fill_volume(&import);
    /* A signal from the terminal ends qemu too. Report the signal then, and not qemu's failure. */
    if (r < 0)
        r = transfer_check_signal(&import.transfer) ?: r;
    source_close(&import.source);
    bool may_delete = r < 0 && import.has_created && still_owns_volume(&import);
    int ended = transfer_end(&import.transfer, r);
    if (r < 0)
        discard_partial_import(&import, may_delete);
    else if (ended == 0)
        transfer_report(&import.transfer, "imported");
    return ended;
}
