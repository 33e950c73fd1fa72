/* The steps of opening a pool. Nothing else uses the pool yet, so they call functions that need its
 * lock without taking it. */
#pragma once

#include "blockd/store/disk/engine/state.h"

enum {
    PAIRS_AT_ONCE = 128
};

struct opening {
    struct disk *disk;
    const struct disk_open_options *options;
    struct error *error;
    struct ring ring;
    uint8_t *buffer; /* for two superblocks, and then PAIRS_AT_ONCE pairs of blocks */
    struct transfer reads[PAIRS_AT_ONCE][COPIES];
    const struct stored_superblock *superblock;
    bool has_new_losses;
};

#define OPENING_BUFFER_BYTES (COPIES * (SUPERBLOCK_BYTES + PAIRS_AT_ONCE * BLOCK_BYTES))

static inline void *opening_block(const struct opening *opening, size_t pair, unsigned copy)
{
    return opening->buffer + COPIES * SUPERBLOCK_BYTES + (pair * COPIES + copy) * BLOCK_BYTES;
}

/* Whether metadata that cannot be read counts as damaged. Otherwise the open fails. */
static inline bool opening_gives_up_unreadable(const struct opening *opening)
{
    return opening->options->mode != DISK_SERVE;
}

/* open.c */
void opening_report(const struct opening *opening, const char *format, ...) PRINTF_LIKE(2);

/* Writes durably, unless the pool is only being inspected. */
int opening_mend(struct opening *opening, const void *data, uint64_t offset, uint32_t bytes);

/* superblock.c. It sets `superblock`, and the pool's layout. */
int load_superblock(struct opening *opening);
int find_any_superblock(struct disk *disk, struct ring *ring,
                        uint8_t buffer[COPIES * SUPERBLOCK_BYTES]);

/* load.c */
int load_checkpoint(struct opening *opening);

/* replay.c */
int replay_journal(struct opening *opening);
