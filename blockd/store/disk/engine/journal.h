/* The journal: every change since the last checkpoint, as records in a ring of blocks that is
 * stored twice. A batch of blocks is written only when a task waits for it, and only once the batch
 * before it is durable. A block is never written again, so a torn write cannot harm an earlier
 * record. */
#pragma once

#include "blockd/store/disk/engine/format.h"
#include "blockd/store/disk/engine/transfer.h"

struct journal {
    uint32_t block_count;
    uint64_t start;      /* the sequence number at which a replay would begin */
    uint64_t open;       /* that of the block that takes records */
    uint32_t open_bytes; /* of its records */
    uint8_t *staged;     /* BATCH_MAX_BLOCKS buffers, for the blocks that are not durable yet */

    struct batcher commits; /* its `done` is the first block that is not durable */
    struct transfer copies[COPIES];
    unsigned copies_under_way;
    uint64_t batch_end;
};

enum journal_room {
    JOURNAL_HAS_ROOM,
    JOURNAL_NEEDS_COMMIT,
    JOURNAL_NEEDS_CHECKPOINT,
};

int journal_init(struct disk *disk);
void journal_done(struct journal *journal);

/* Whether records of that length can be added. The end of the ring is kept for changes that free
 * space, which a checkpoint may be waiting for. */
enum journal_room journal_room_locked(const struct journal *journal, size_t bytes, bool frees);

/* The records go into one block, so a replay finds all of them or none. */
void journal_append_locked(struct journal *journal, const void *records, size_t bytes);

/* Ends the open block. Returns the sequence number of the block that takes the next record. */
uint64_t journal_cut_locked(struct journal *journal);

/* What to wait for in `commits`, for all records so far to be durable. */
static inline uint64_t journal_ticket_locked(const struct journal *journal)
{
    return journal->open + (journal->open_bytes > 0);
}

/* Blocks until all records so far are durable. */
int journal_commit(struct disk *disk, struct ring *ring);
