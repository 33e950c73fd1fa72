/* An IO is served by pieces, each of which has one transfer at a time. The first piece is a part of
 * the IO. If the IO's data is scattered, spare pieces serve its other parts at the same time; if
 * there are none, the pieces that it has take those parts in turn. */
#pragma once

#include "blockd/store/disk/engine/state.h"

struct piece {
    struct transfer transfer;
    struct store_io *io;
    uint64_t ticket;     /* it may be answered once the journal has done this */
    uint32_t start, end; /* the bytes of the IO that it has yet to serve */

    /* For the step that is under way. */
    uint32_t step_bytes;
    uint32_t own;        /* the entry's own cluster when a write was planned */
    uint16_t filled;     /* the blocks that the write adds to it */
    uint32_t unreadable; /* a cluster that a write has failed to read; or 0 */
    atomic_uint *reader;
    struct bounce *bounce;
};

/* What an IO keeps in its `room`. */
struct io_state {
    struct piece first;
    uint32_t untaken; /* where the part begins that no piece has taken */
    uint32_t pieces;
    uint64_t awaited_round; /* for its demands */
};

static_assert(sizeof(struct io_state) <= sizeof(((struct store_io *)NULL)->room), "it fits");

static inline struct io_state *state_of(struct store_io *io)
{
    return (struct io_state *)io->room;
}

enum {
    STOCK_WORDS = 8
};

struct piece_stock {
    _Atomic uint64_t taken[STOCK_WORDS];
    struct piece pieces[STOCK_WORDS * 64];
};

static inline struct piece *piece_of(struct task *task)
{
    return CONTAINER_OF(task, struct piece, transfer.task);
}

static inline struct object *object_of(const struct store_io *io)
{
    return CONTAINER_OF(io->store, struct object_store, store)->object;
}

static inline uint64_t piece_offset(const struct piece *piece)
{
    return piece->io->offset + piece->start;
}

static inline uint8_t *piece_data(const struct piece *piece)
{
    return (uint8_t *)piece->io->data + piece->start;
}

static inline uint32_t piece_bytes_in_cluster(const struct piece *piece)
{
    return MIN(piece->end - piece->start,
               DISK_CLUSTER_BYTES - piece_offset(piece) % DISK_CLUSTER_BYTES);
}

/* Whether the device can transfer that many bytes straight from or to the IO's buffer. */
static inline bool piece_is_aligned(const struct piece *piece, uint32_t bytes)
{
    return !((piece_offset(piece) | piece->start | bytes) &
             (piece->transfer.disk->device.sector_bytes - 1));
}

/* Sets how much the next step serves, and leaves the rest of the IO to other pieces. */
static inline void piece_limit_step(struct piece *piece, uint32_t bytes)
{
    piece->step_bytes = bytes;
    if (piece->end == state_of(piece->io)->untaken)
        piece->end = state_of(piece->io)->untaken = piece->start + bytes;
}

/* Returns WAITING. */
static inline int piece_transfer(struct piece *piece, enum transfer_kind kind, void *data,
                                 uint64_t place, uint32_t bytes, void (*resume)(struct task *))
{
    struct transfer *transfer = &piece->transfer;

    transfer->task.resume = resume;
    transfer->kind = kind;
    transfer->data = data;
    transfer->offset = place;
    transfer->bytes = bytes;
    transfer->interruptions = 0;
    transfer_start(transfer);
    return WAITING;
}

/* The mask of the blocks that have any of those bytes of a cluster. */
static inline uint16_t blocks_touched(uint32_t from, uint32_t to)
{
    return (1U << howmany(to, BLOCK_BYTES)) - (1U << from / BLOCK_BYTES);
}

/* piece.c */

void store_submit(struct store *store, struct ring *ring, struct store_io *io);

/* Ends a step. If it has not failed, it has served `step_bytes`. */
void piece_end_step(struct task *task);

/* Tries the step again, unless the task has failed. */
void piece_retry(struct task *task);

/* Ends a piece whose step has written nothing, and so has lost no earlier write. */
void piece_fail_unwritten(struct piece *piece, int status);

/* A step returns 0 if it has served `step_bytes` at once, WAITING, or a failure. While it runs, the
 * piece's task resumes with piece_retry(). */

/* direct.c */
int read_step(struct piece *piece);
bool try_to_overwrite(struct piece *piece); /* true stands for WAITING */
int find_extents(struct disk *disk, struct store_io *io);

/* write.c. It writes zeros for a STORE_ZERO. `bytes` lie within one cluster. */
int write_step(struct piece *piece, uint32_t bytes);
void write_end(struct task *task);
void write_end_unread(struct task *task);

/* rewrite.c. Fills the piece's bounce buffer and writes it to the cluster, and then calls
 * write_end(); or write_end_unread(), if it cannot read the old blocks. */
int rewrite_begin(struct piece *piece);

/* zero.c */
int zero_step(struct piece *piece);
