#include "cli/image/source.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/image/qemu.h"
#include "common/units.h"

/* qemu locks one byte of a file for each kind of access that it has. */
enum {
    QEMU_FIRST_LOCK = 100,
    QEMU_WRITE_LOCK = 101,
};

static int fail_to_read(const struct source *source, struct error *error)
{
    if (errno == EINTR)
        return error_set(error, -EINTR, "interrupted");
    return error_set(error, errno == ENOENT ? -ENOENT : -EIO, "cannot read %s: %m", source->name);
}

static int fail_in_qemu(const struct source *source, struct error *error)
{
    return error_set(error, -EIO, "qemu cannot read %s, which may be damaged or cut short: %s",
                     source->name, nbd_get_error());
}

/* This function and the next two return the bytes read, which are fewer than `count` only at the
 * end, or a negative errno. */
static ssize_t read_file(const struct source *source, uint8_t *data, size_t count, uint64_t offset,
                         struct error *error)
{
    size_t done = 0;

    while (done < count) {
        ssize_t got = source->is_pipe ? read(source->fd, data + done, count - done)
                                      : pread(source->fd, data + done, count - done, offset + done);
        if (got < 0)
            return fail_to_read(source, error);
        if (got == 0)
            break;
        done += got;
    }
    return done;
}

static ssize_t read_qemu(const struct source *source, uint8_t *data, size_t count, uint64_t offset,
                         struct error *error)
{
    if (offset >= source->size_bytes)
        return 0;
    count = MIN(count, source->size_bytes - offset);
    return nbd_pread(source->qemu, data, count, offset, 0) < 0 ? fail_in_qemu(source, error)
                                                               : (ssize_t)count;
}

/* For a pipe, this gives only what has been read ahead. */
static ssize_t read_disk(const struct source *source, uint8_t *data, size_t count, uint64_t offset,
                         struct error *error)
{
    if (!source->is_pipe)
        return (source->qemu ? read_qemu : read_file)(source, data, count, offset, error);
    if (offset >= source->ahead_bytes)
        return 0;
    count = MIN(count, source->ahead_bytes - offset);
    memcpy(data, source->ahead + offset, count);
    return count;
}

int source_peek(const struct source *source, uint8_t *data, size_t count, uint64_t offset,
                struct error *error)
{
    ssize_t got = read_disk(source, data, count, offset, error);

    if (got < 0)
        return got;
    memset(data + got, 0, count - got);
    return 0;
}

static int read_ends(struct source *source, struct error *error)
{
    struct file_ends *ends = &source->ends;
    ssize_t got = source->is_pipe ? read_file(source, source->ahead, SOURCE_AHEAD_BYTES, 0, error)
                                  : lseek(source->fd, 0, SEEK_END);

    if (got < 0)
        return source->is_pipe ? got : fail_to_read(source, error);
    if (got == 0)
        return error_set(error, -EINVAL, "%s is empty", source->name);
    if (source->is_pipe)
        source->ahead_bytes = got;
    else
        source->size_bytes = got;
    ends->size_bytes = source->ahead_bytes == SOURCE_AHEAD_BYTES ? 0 : got;
    int r = source_peek(source, ends->head, FORMAT_HEAD_BYTES, 0, error);
    if (r < 0 || ends->size_bytes < FORMAT_TAIL_BYTES)
        return r;
    return source_peek(source, ends->tail, FORMAT_TAIL_BYTES, got - FORMAT_TAIL_BYTES, error);
}

static int refuse_format(const struct source *source, const struct format *format,
                         struct error *error)
{
    return error_set(error, -EINVAL, "%s looks like %s, not like a raw image; %s, or pass --raw",
                     source->name, format->name,
                     format->remedy ?: "save it to a file, since qemu cannot read a pipe");
}

static bool take_suffix(struct source *source, const char *name)
{
    const char *suffix = strrchr(name, '.') ?: "";

    if (strcasecmp(suffix, ".raw") != 0 && !format_is_suffix(suffix))
        return false;
    snprintf(source->suffix, sizeof(source->suffix), "%s", suffix);
    return true;
}

/* Looks first at the name that the user gave, and then at that of the file behind a link or behind
 * standard input. */
static void find_suffix(struct source *source)
{
    char link[32], target[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/proc/self/fd/%d", source->fd);
    if (!take_suffix(source, source->name) && !source->is_pipe &&
        readlink(link, target, sizeof(target) - 1) > 0)
        take_suffix(source, target);
}

/* A guest can write any image's header onto its raw disk. So an image is trusted to be what its
 * header says only if it is known to fill its file, and nothing else suggests a raw disk. In any
 * other case its name must have the format's suffix. */
static int refuse_doubtful(const struct qemu_image *image, const char *doubt, struct error *error)
{
    if (image->has_suffix)
        return 0;
    return error_set(error, -EINVAL,
                     "%s looks like %s, but %s; pass --raw to copy its bytes as they are, or "
                     "give --file a name (or a link) *%s to import the disk inside",
                     image->name, image->format->name, doubt, image->format->suffix);
}

static int open_through_qemu(struct source *source, const struct format *format,
                             struct error *error)
{
    struct qemu_image image = {source->name,
                               format,
                               source->fd,
                               source->size_bytes,
                               .is_device = source->is_device,
                               .has_suffix = strcasecmp(source->suffix, format->suffix) == 0};
    int r = 0;

    if (source->is_device)
        r = refuse_doubtful(&image, "is a block device", error);
    else if (strcasecmp(source->suffix, ".raw") == 0)
        r = refuse_doubtful(&image, "is named like a raw image", error);
    if (r == 0)
        r = qemu_open(&image, &source->qemu, error);
    if (r == 0 && !image.used_bytes)
        r = refuse_doubtful(&image, "may be a raw disk whose guest wrote that", error);
    else if (r == 0 && image.file_bytes >= image.used_bytes + MIB)
        r = refuse_doubtful(&image, "goes on beyond that image's end", error);
    if (r == 0)
        source->size_bytes = nbd_get_size(source->qemu);
    return r;
}

static int refuse_misnamed(const struct source *source, struct error *error)
{
    if (!format_is_suffix(source->suffix))
        return 0;
    return error_set(error, -EINVAL,
                     "%s is named *%s but lacks that format's signature, so it may be damaged or "
                     "cut short; get a whole copy, or pass --raw if you know it to be a raw disk",
                     source->name, source->suffix);
}

/* A lock that starts before qemu's bytes is another program's lock on the whole file, and is
 * ignored. */
static int refuse_in_use(const struct source *source, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = QEMU_WRITE_LOCK, .l_len = 1};

    if (fcntl(source->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ||
        lock.l_start < QEMU_FIRST_LOCK)
        return 0;
    return error_set(
        error, -EBUSY,
        "a running qemu writes to %s, so a copy could be inconsistent; stop that first",
        source->name);
}

static int open_file(struct source *source, const char *path, struct error *error)
{
    struct stat status;

    source->fd = path ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (source->fd < 0 || fstat(source->fd, &status) < 0)
        return fail_to_read(source, error);
    if (isatty(source->fd))
        return error_set(error, -EINVAL, "%s is a terminal, not an image", source->name);
    source->is_device = S_ISBLK(status.st_mode);
    /* If a script has already read some of its standard input, that part does not belong to the
     * image. Such a file is read like a pipe. */
    source->is_pipe =
        !(S_ISREG(status.st_mode) || source->is_device) || lseek(source->fd, 0, SEEK_CUR) != 0;
    if (source->is_pipe && !(source->ahead = malloc(SOURCE_AHEAD_BYTES)))
        return error_set(error, -ENOMEM, "out of memory");
    find_suffix(source);
    return refuse_in_use(source, error) ?: read_ends(source, error);
}

int source_open(struct source *source, const char *path, bool is_raw, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;

    *source =
        (struct source){.name = is_standard ? "standard input" : path, .is_declared_raw = is_raw};
    int r = open_file(source, is_standard ? NULL : path, error);

    if (r < 0 || is_raw)
        return r;
    const struct format *format = format_recognise(&source->ends);
    if (!format)
        return refuse_misnamed(source, error);
    return format->driver && !source->is_pipe ? open_through_qemu(source, format, error)
                                              : refuse_format(source, format, error);
}

void source_close(struct source *source)
{
    nbd_attachment_close(&source->qemu);
    free(source->ahead);
    close_fd(&source->fd);
}

static void skip_to(struct source *source, uint64_t data)
{
    if (data < source->size_bytes)
        data -= data % TRANSFER_BLOCK_BYTES;
    source->position = MAX(source->position, data);
}

/* If the filesystem cannot report holes, everything is read. */
static void skip_hole(struct source *source)
{
    off_t data = lseek(source->fd, source->position, SEEK_DATA);

    if (data >= 0 || errno == ENXIO)
        skip_to(source, data >= 0 ? (uint64_t)data : source->size_bytes);
}

static int skip_hole_in_qemu(struct source *source, struct error *error)
{
    uint64_t range[2] = {source->position, source->position};

    if (source->position < source->data_end)
        return 0;
    while (range[0] == range[1] && range[0] < source->size_bytes) {
        if (find_data_once(source->qemu, source->size_bytes, range) < 0)
            return fail_in_qemu(source, error);
    }
    skip_to(source, range[0]);
    source->data_end = range[1];
    return 0;
}

static ssize_t read_next_of_file(struct source *source, uint8_t *data, struct error *error)
{
    if (!source->qemu)
        skip_hole(source);
    ssize_t got = source->qemu ? skip_hole_in_qemu(source, error) : 0;
    if (got == 0)
        got = read_disk(source, data, TRANSFER_CHUNK_BYTES, source->position, error);
    if (got != 0)
        return got;
    if ((uint64_t)lseek(source->fd, 0, SEEK_END) == source->ends.size_bytes)
        return refuse_in_use(source, error);
    return error_set(error, -EIO, "%s changed its size while it was read", source->name);
}

static void keep_tail(struct file_ends *ends, const uint8_t *data, size_t count)
{
    size_t taken = MIN(count, FORMAT_TAIL_BYTES), kept_bytes = FORMAT_TAIL_BYTES - taken;

    memmove(ends->tail, ends->tail + taken, kept_bytes);
    memcpy(ends->tail + kept_bytes, data + count - taken, taken);
}

/* Some formats, such as a fixed VHD, show only in their last bytes. So a pipe is checked again at
 * its end. */
static ssize_t read_next_of_pipe(struct source *source, uint8_t *data, struct error *error)
{
    bool is_ahead = source->position < SOURCE_AHEAD_BYTES;
    ssize_t got = (is_ahead ? read_disk : read_file)(source, data, TRANSFER_CHUNK_BYTES,
                                                     source->position, error);

    if (got < 0 || source->is_declared_raw || source->ends.size_bytes)
        return got;
    keep_tail(&source->ends, data, got);
    if (got == TRANSFER_CHUNK_BYTES)
        return got;
    source->ends.size_bytes = source->position + got;
    const struct format *format = format_recognise(&source->ends);
    return format ? refuse_format(source, format, error) : got;
}

int source_read(struct source *source, struct chunk *chunk, struct error *error)
{
    ssize_t got =
        (source->is_pipe ? read_next_of_pipe : read_next_of_file)(source, chunk->data, error);

    if (got < 0)
        return got;
    chunk->offset = source->position;
    chunk->bytes = roundup(got, TRANSFER_BLOCK_BYTES);
    memset(chunk->data + got, 0, chunk->bytes - got);
    source->position += got;
    return 0;
}
