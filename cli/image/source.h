/* The disk in a file, a block device or a pipe, which is read from its start to its end. */
#pragma once

#include "cli/image/format.h"
#include "cli/image/transfer.h"

enum {
    /* Enough for the superblock of a partition at the usual 1 MiB. */
    SOURCE_AHEAD_BYTES = 2 * TRANSFER_CHUNK_BYTES
};

struct source {
    const char *name;
    char suffix[16]; /* ".raw" or another format's, if its name has one; else empty */
    int fd;
    bool is_pipe, is_device, is_declared_raw;
    struct file_ends ends;
    struct nbd_handle *qemu; /* serves the disk, unless the image is raw */
    uint64_t size_bytes;     /* of the disk, unless it is a pipe */
    uint64_t position;
    uint64_t data_end; /* qemu is known to report no hole before this offset */
    uint8_t *ahead;    /* the start of a pipe */
    size_t ahead_bytes;
};

/* Unless `is_raw`, an image of another format is read through qemu, or refused. Call source_close()
 * whether or not this succeeds. */
int source_open(struct source *source, const char *path, bool is_raw, struct error *error);
void source_close(struct source *source);

/* Gives zeros beyond the disk's end, and beyond a pipe's first SOURCE_AHEAD_BYTES. */
int source_peek(const struct source *source, uint8_t *data, size_t count, uint64_t offset,
                struct error *error);

/* Skips holes, and fills the chunk with whole blocks, padding the last with zeros. At the end of
 * the disk, the chunk's `bytes` is 0. */
int source_read(struct source *source, struct chunk *chunk, struct error *error);
