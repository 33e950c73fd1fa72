#include "cli/image/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define CONVERT                                                                                    \
    "use `qemu-img convert -n` with the URI from `berthctl volume attach --protocol nbd`"
#define UNPACK "unpack it, also through a pipe with `--file - --size SIZE`"
#define MAGIC(offset, bytes) offset, sizeof(bytes) - 1, bytes

static const struct {
    size_t offset, length;
    const char *magic, *format, *remedy;
} other_formats[] = {
    {MAGIC(0, "QFI\xfb"), "qcow2", CONVERT},
    {MAGIC(0, "KDMV"), "VMDK", CONVERT},
    {MAGIC(0, "# Disk DescriptorFile"), "VMDK", CONVERT},
    {MAGIC(0, "vhdxfile"), "VHDX", CONVERT},
    {MAGIC(0, "conectix"), "VHD", CONVERT},
    {MAGIC(64, "\x7f\x10\xda\xbe"), "VDI", CONVERT},
    {MAGIC(0, "\x1f\x8b\x08"), "gzip", UNPACK},
    {MAGIC(0, "\3757zXZ"), "xz", UNPACK},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "zstd", UNPACK},
    {MAGIC(4, "1AY&SY"), "bzip2", UNPACK},
    {MAGIC(0, "PK\3\4"), "zip", UNPACK},
    {MAGIC(257, "ustar"), "tar", UNPACK},
};

static int fail_to_read(const struct source *source, struct error *error)
{
    if (errno == EINTR)
        return error_set(error, -EINTR, "interrupted");
    return error_set(error, errno == ENOENT ? -ENOENT : -EIO, "cannot read %s: %m", source->name);
}

/* Returns fewer bytes only at the end. */
static ssize_t read_fully(const struct source *source, uint8_t *data, size_t count, uint64_t offset)
{
    size_t done = 0;

    while (done < count) {
        ssize_t got = source->is_pipe ? read(source->fd, data + done, count - done)
                                      : pread(source->fd, data + done, count - done, offset + done);
        if (got < 0)
            return -1;
        if (got == 0)
            break;
        done += got;
    }
    return done;
}

static int check_format(const struct source *source, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(other_formats); i++) {
        if (memcmp(source->head + other_formats[i].offset, other_formats[i].magic,
                   other_formats[i].length) == 0)
            return error_set(error, -EINVAL,
                             "%s looks like %s, not like a raw image; %s, or pass --raw",
                             source->name, other_formats[i].format, other_formats[i].remedy);
    }
    return 0;
}

int source_open(struct source *source, const char *path, bool is_raw, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct stat status;

    *source = (struct source){.name = is_standard ? "standard input" : path};
    source->fd = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0 || fstat(source->fd, &status) < 0)
        return fail_to_read(source, error);
    if (isatty(source->fd))
        return error_set(error, -EINVAL, "%s is a terminal, not an image", source->name);
    /* What a script has read from its standard input already is not part of the image. */
    source->is_pipe = !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)) ||
                      lseek(source->fd, 0, SEEK_CUR) != 0;
    off_t size = source->is_pipe ? 0 : lseek(source->fd, 0, SEEK_END);
    ssize_t got = size < 0 ? -1 : read_fully(source, source->head, sizeof(source->head), 0);
    if (got < 0)
        return fail_to_read(source, error);
    if (got == 0)
        return error_set(error, -EINVAL, "%s is empty", source->name);
    source->size_bytes = size;
    source->head_bytes = got;
    return is_raw ? 0 : check_format(source, error);
}

void source_close(struct source *source)
{
    close_fd(&source->fd);
}

/* Where holes cannot be found, all is read. */
static void skip_hole(struct source *source)
{
    off_t data = lseek(source->fd, source->position, SEEK_DATA);

    if (data >= 0)
        source->position = MAX(source->position, (uint64_t)data - data % TRANSFER_BLOCK_BYTES);
    else if (errno == ENXIO)
        source->position = MAX(source->position, source->size_bytes);
}

int source_read(struct source *source, struct chunk *chunk, struct error *error)
{
    size_t kept = source->is_pipe && !source->position ? source->head_bytes : 0;

    if (!source->is_pipe)
        skip_hole(source);
    memcpy(chunk->data, source->head, kept);
    ssize_t got =
        read_fully(source, chunk->data + kept, sizeof(chunk->data) - kept, source->position);
    if (got < 0)
        return fail_to_read(source, error);
    size_t bytes = kept + got;
    chunk->offset = source->position;
    chunk->bytes = roundup(bytes, TRANSFER_BLOCK_BYTES);
    memset(chunk->data + bytes, 0, chunk->bytes - bytes);
    source->position += bytes;

    if (source->is_pipe || bytes || (uint64_t)lseek(source->fd, 0, SEEK_END) == source->size_bytes)
        return 0;
    return error_set(error, -EIO, "%s changed its size while it was read", source->name);
}
