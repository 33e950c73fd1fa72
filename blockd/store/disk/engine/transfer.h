/* IO on the pool's device. Once the pool has failed, none is started. */
#pragma once

#include "blockd/store/disk/engine/batcher.h"

enum transfer_kind {
    TRANSFER_READ,
    TRANSFER_WRITE,
    TRANSFER_DURABLE_WRITE,
    TRANSFER_PUNCH,
    TRANSFER_FLUSH, /* only through flush_wait() */
};

/* It changes as it runs, so it has to be filled in again for each use. */
struct transfer {
    struct task task;
    struct disk *disk;
    void *data;
    uint64_t offset;
    uint32_t bytes;
    uint8_t kind : 4;
    uint8_t retries : 4; /* how many failures to ride out */
    uint8_t interruptions;
    uint16_t doubts_before; /* the pool's `cache_doubts` when it was submitted */
};

enum {
    METADATA_RETRIES = 3
};

void transfer_start(struct transfer *transfer);

/* Starts it at the end of this round of the ring's loop. `prepare` can still fill it in then, and
 * has to call transfer_prepare(). */
void transfer_start_last(struct transfer *transfer,
                         void (*prepare)(struct ring_op *, struct io_uring_sqe *));
void transfer_prepare(struct ring_op *op, struct io_uring_sqe *entry);

static inline struct transfer metadata_transfer(enum transfer_kind kind, void *data,
                                                uint64_t offset, uint32_t bytes)
{
    return (struct transfer){
        .data = data, .offset = offset, .bytes = bytes, .kind = kind, .retries = METADATA_RETRIES};
}

/* For threads that block, which then call task_wait(). */
void transfer_begin(struct disk *disk, struct ring *ring, struct transfer *transfer);

/* Runs them all at once, and blocks. Returns the first failure. */
int transfer_run_all(struct disk *disk, struct ring *ring, struct transfer *transfers,
                     size_t count);
int transfer_run(struct disk *disk, struct ring *ring, struct transfer transfer);

/* Linux reports a lost write only once, so flushes run one at a time, and a failed one fails the
 * pool. */
struct flusher {
    struct batcher batcher;
    struct transfer transfer;
    uint64_t begun;
};

void flusher_init(struct disk *disk);

/* Makes all completed writes durable. Returns as batcher_wait() does. */
bool flush_wait(struct disk *disk, struct task *task);
int flush_run(struct disk *disk, struct ring *ring);
