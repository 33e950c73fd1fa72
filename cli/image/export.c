/* `volume export`. A file appears under its name only when it is whole and durable. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/image/image.h"
#include "cli/image/transfer.h"
#include "common/atomic_file.h"
#include "common/hex.h"

struct export
{
    struct transfer transfer;
    bool force;
    const char *path;
    int fd;
    /* Not used for a pipe or a device, to which zeros are written out too. */
    struct atomic_file file;
    uint64_t position;
};

static int fail_to_write(struct export *export, int result)
{
    if (result == -EINTR)
        return transfer_check_signal(&export->transfer) ?: -EINTR;
    return client_fail(&export->transfer.call->error, result == -EEXIST ? -EEXIST : -EIO,
                       "cannot write %s: %s", export->path, strerror(-result));
}

static int open_file(struct export *export)
{
    export->fd = atomic_file_begin(&export->file, export->path);
    return export->fd < 0 ? fail_to_write(export, export->fd) : 0;
}

static int open_target(struct export *export)
{
    struct invocation *call = export->transfer.call;
    struct stat status;

    if (strcmp(export->path, "-") == 0) {
        export->path = "standard output";
        export->fd = dup(STDOUT_FILENO);
        return call->json || isatty(export->fd)
                   ? usage_error(call, "an image cannot go to a terminal, or be mixed with --json")
                   : 0;
    }
    if (stat(export->path, &status) < 0)
        return open_file(export);
    if (!export->force && (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
        return client_fail(&call->error, -EEXIST, "%s exists; --force replaces it", export->path);
    if (S_ISREG(status.st_mode))
        return open_file(export);
    export->fd = open(export->path, O_WRONLY | O_CLOEXEC | (S_ISBLK(status.st_mode) ? O_EXCL : 0));
    return export->fd < 0 ? fail_to_write(export, -errno) : 0;
}

static int check_room(struct export *export)
{
    struct stat status;

    if (fstat(export->fd, &status) < 0 || !S_ISBLK(status.st_mode))
        return 0;
    off_t start = lseek(export->fd, 0, SEEK_CUR), end = lseek(export->fd, 0, SEEK_END);
    if (lseek(export->fd, start, SEEK_SET) < 0)
        return fail_to_write(export, -errno);
    if ((uint64_t)(end - start) < export->transfer.size_bytes)
        return usage_error(export->transfer.call, "%s is smaller than the volume", export->path);
    return 0;
}

static int write_fully(struct export *export, const uint8_t *data, size_t bytes)
{
    int r = 0;

    for (size_t done = 0; r == 0 && done < bytes;) {
        ssize_t written = write(export->fd, data + done, bytes - done);
        if (written < 0)
            return fail_to_write(export, -errno);
        done += written;
        r = transfer_check_signal(&export->transfer);
    }
    export->position += bytes;
    progress_show(&export->transfer.progress, export->position);
    return r;
}

static int skip_to(struct export *export, uint64_t offset)
{
    static uint8_t zeros[TRANSFER_CHUNK_BYTES];
    int r = 0;

    if (*export->file.partial_path) {
        export->position = offset;
        return lseek(export->fd, offset, SEEK_SET) < 0 ? fail_to_write(export, -errno) : 0;
    }
    while (r == 0 && export->position < offset)
        r = write_fully(export, zeros, MIN(offset - export->position, sizeof(zeros)));
    return r;
}

/* Waits for the chunk, and writes it out. */
static int store_chunk(struct export *export, struct chunk *chunk)
{
    size_t start = 0, bytes;
    int r = transfer_await(&export->transfer, chunk);

    for (; r == 0 && (bytes = chunk_find_data(chunk, &start)); start += bytes) {
        export->transfer.data_bytes += bytes;
        r = skip_to(export, chunk->offset + start);
        if (r == 0)
            r = write_fully(export, chunk->data + start, bytes);
    }
    if (r == 0 && chunk->bytes)
        r = skip_to(export, chunk->offset + chunk->bytes);
    chunk->bytes = 0;
    return r;
}

static int64_t request_read(struct nbd_handle *handle, struct chunk *chunk)
{
    return nbd_aio_pread(handle, chunk->data, chunk->bytes, chunk->offset, chunk_request(chunk), 0);
}

static int copy_data(struct export *export)
{
    struct transfer *transfer = &export->transfer;
    uint64_t start = 0, end = 0;
    size_t turn = 0;
    int r = 0;

    transfer->request = request_read;
    while (r == 0) {
        if (start == end)
            r = transfer_find_data(transfer, &start, &end);
        if (r < 0 || start == end)
            break;
        struct chunk *chunk = &transfer->chunks[turn++ % TRANSFER_CHUNKS];
        r = store_chunk(export, chunk);
        chunk->offset = start;
        chunk->bytes = MIN(end - start, sizeof(chunk->data));
        start += chunk->bytes;
        if (r == 0)
            r = transfer_send(transfer, chunk);
    }
    for (size_t i = 0; r == 0 && i < TRANSFER_CHUNKS; i++)
        r = store_chunk(export, &transfer->chunks[turn++ % TRANSFER_CHUNKS]);
    return r < 0 ? r : skip_to(export, transfer->size_bytes);
}

static int refuse_writers(struct export *export)
{
    struct invocation *call = export->transfer.call;
    json_auto_t *attachments = NULL;

    if (export->force)
        return 0;
    int r =
        client_list(&call->client,
                    CLIENT_PATH("tenants", call->tenant, "volumes", call->operand, "attachments"),
                    &attachments, &call->error);
    if (r < 0)
        return r;
    if (client_find_item(attachments, "mode", "rw") ||
        client_find_item(attachments, "mode", "migration"))
        return client_fail(
            &call->error, -EBUSY,
            "%s has a writer, so its image could be inconsistent; detach that, or pass --force",
            call->operand);
    return 0;
}

static int finish_target(struct export *export)
{
    progress_show(&export->transfer.progress, export->position);
    if (!*export->file.partial_path)
        return fsync(export->fd) < 0 && errno != EINVAL && errno != EROFS
                   ? fail_to_write(export, -errno)
                   : 0;
    int r = ftruncate(export->fd, export->position) < 0
                ? -errno
                : atomic_file_finish(&export->file, export->fd, export->force);
    return r < 0 ? fail_to_write(export, r) : 0;
}

static int attach_to_read(struct export *export)
{
    int r = transfer_attach(&export->transfer, "ro");

    return r < 0 ? r : transfer_connect(&export->transfer);
}

int export_volume(struct invocation *call)
{
    /* Writers are looked for twice, since one may attach while the copy runs. */
    int (*const steps[])(struct export *) = {open_target,  refuse_writers, attach_to_read,
                                             check_room,   copy_data,      refuse_writers,
                                             finish_target};
    char name[32] = "export-";
    uint8_t unique[4];
    int r = 0;

    random_bytes(unique, sizeof(unique));
    hex_encode(name + strlen(name), unique, sizeof(unique));
    struct export export = {transfer_init(call, name), switch_is_on(call, OPTION_FORCE),
                            option_value(call->line, OPTION_FILE), .fd = -1};
    for (size_t i = 0; r == 0 && i < ARRAY_COUNT(steps); i++)
        r = steps[i](&export);
    close_fd(&export.fd);
    if (r < 0)
        atomic_file_abandon(&export.file);
    r = transfer_end(&export.transfer, r);
    if (r == 0)
        transfer_report(&export.transfer, "exported");
    return r;
}
