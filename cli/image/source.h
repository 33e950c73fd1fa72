/* A raw image that is read from its start to its end: a file, a block device or a pipe. */
#pragma once

#include "cli/image/transfer.h"

struct source {
    const char *name;
    int fd;
    bool is_pipe;
    uint64_t size_bytes; /* unless it is a pipe */
    uint64_t position;
    uint8_t head[TRANSFER_BLOCK_BYTES]; /* read ahead, to recognise other formats */
    size_t head_bytes;
};

/* Unless `is_raw`, it refuses what looks like another format. Call source_close() either way. */
int source_open(struct source *source, const char *path, bool is_raw, struct error *error);
void source_close(struct source *source);

/* Skips holes, and fills the chunk with whole blocks, padding the last. Its `bytes` are 0 at the
 * end. */
int source_read(struct source *source, struct chunk *chunk, struct error *error);
