/* What the scratch volume should hold. A block's data follows from the run's seed, the block's
 * offset and the generation that last wrote it, so a read can tell lost, misplaced, stale and
 * damaged data. Offsets and sizes are multiples of a block. Threads may write at once, or check at
 * once. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/error.h"

enum {
    CONTENTS_BLOCK_BYTES = 4096
};

struct contents {
    uint64_t seed;
    uint8_t generation;           /* of the writes from now on */
    _Atomic uint8_t *generations; /* of each block; 0 if it was never written */
};

int contents_init(struct contents *contents, uint64_t bytes);
void contents_done(struct contents *contents);

/* Makes the writes from now on differ from all earlier ones. There are 255 generations. */
void contents_advance(struct contents *contents);

/* Fills the buffer with the data to write at the offset, and expects it there from now on. */
void contents_write(struct contents *contents, void *buffer, uint64_t offset, uint32_t bytes);

/* -EILSEQ unless the buffer holds what was last written at the offset. The message never quotes the
 * data, which could be somebody else's. */
int contents_check(const struct contents *contents, const void *buffer, uint64_t offset,
                   uint32_t bytes, struct error *error);
