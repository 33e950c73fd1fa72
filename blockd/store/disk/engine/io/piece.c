#include "blockd/store/disk/engine/io/piece.h"

static struct piece *first_piece(struct store_io *io)
{
    return &state_of(io)->first;
}

static struct piece *take_spare(struct disk *disk)
{
    struct piece_stock *stock = &disk->stocks[lane_of_this_thread()];

    for (size_t word = 0; word < STOCK_WORDS; word++) {
        for (uint64_t taken = stock->taken[word]; ~taken;) {
            unsigned bit = __builtin_ctzll(~taken);

            if (atomic_compare_exchange_weak(&stock->taken[word], &taken,
                                             taken | UINT64_C(1) << bit))
                return &stock->pieces[word * 64 + bit];
        }
    }
    return NULL;
}

static void give_back_spare(struct piece *piece)
{
    struct piece_stock *stock = &piece->transfer.disk->stocks[lane_of_this_thread()];
    size_t number = piece - stock->pieces;

    stock->taken[number / 64] &= ~(UINT64_C(1) << number % 64);
}

/* A write that includes a sync does not tell which half has failed. */
static bool may_have_lost_writes(const struct store_io *io, int status)
{
    bool syncs =
        io->op == STORE_FLUSH || io->flush_first || (store_op_changes(io->op) && io->durable);

    return status == STORE_DAMAGED || (syncs && status < 0 && status != -ENOSPC);
}

/* The IO gets the first failure of its pieces. */
static void record_status(struct store_io *io, int status)
{
    io->status = io->status ?: status;
    io->sync_failed |= may_have_lost_writes(io, status);
}

static void answer(struct task *task)
{
    struct store_io *io = piece_of(task)->io;

    io->done(io, io->status);
}

static void release(struct task *task)
{
    struct piece *piece = piece_of(task);
    struct store_io *io = piece->io;

    record_status(io, task->status);
    if (piece != first_piece(io))
        give_back_spare(piece);
    if (--state_of(io)->pieces == 0)
        answer(&first_piece(io)->transfer.task);
}

static void finish(struct piece *piece, int status)
{
    struct batcher *commits = &piece->transfer.disk->journal.commits;
    struct task *task = &piece->transfer.task;

    task->resume = release;
    task->status = status;
    if (status < 0 || piece->ticket <= commits->done || !batcher_wait(commits, task, piece->ticket))
        release(task);
}

void piece_fail_unwritten(struct piece *piece, int status)
{
    piece->io->status = piece->io->status ?: status;
    finish(piece, status == STORE_DAMAGED ? status : 0);
}

static bool take_rest(struct piece *piece)
{
    struct store_io *io = piece->io;

    piece->start = state_of(io)->untaken;
    piece->end = state_of(io)->untaken = io->bytes;
    return piece->start < piece->end && !io->status;
}

static int step(struct piece *piece)
{
    int failure = RELAXED_LOAD(&piece->transfer.disk->failure);

    piece->transfer.task.resume = piece_retry;
    if (failure)
        return failure;
    if (piece->io->op == STORE_READ)
        return read_step(piece);
    if (piece->io->op == STORE_ZERO)
        return zero_step(piece);
    return try_to_overwrite(piece) ? WAITING : write_step(piece, piece_bytes_in_cluster(piece));
}

static void advance(struct piece *piece)
{
    piece->start += piece->step_bytes;
    piece->unreadable = 0;
}

static void run(struct piece *piece, int status)
{
    while (status == 0 && (piece->start < piece->end || take_rest(piece))) {
        status = step(piece);
        if (status == 0)
            advance(piece);
    }
    if (status != WAITING)
        finish(piece, status);
}

void piece_retry(struct task *task)
{
    run(piece_of(task), task->status);
}

void piece_end_step(struct task *task)
{
    struct piece *piece = piece_of(task);

    reader_leave(&piece->reader);
    advance(piece);
    run(piece, task->status);
}

static void piece_init(struct piece *piece, struct disk *disk, struct store_io *io)
{
    piece->transfer.task.ring = io->ring;
    piece->transfer.disk = disk;
    piece->transfer.retries = 0;
    piece->io = io;
    piece->ticket = piece->start = piece->end = piece->unreadable = 0;
    piece->reader = NULL;
    piece->bounce = NULL;
}

static void answer_later(struct store_io *io)
{
    struct task *task = &first_piece(io)->transfer.task;

    task->resume = answer;
    task_yield(task);
}

/* It counts as a piece itself, so that the IO is never answered in here. */
static void start_pieces(struct disk *disk, struct store_io *io)
{
    struct piece *spare;

    state_of(io)->pieces = 2;
    run(first_piece(io), 0);
    while (state_of(io)->untaken < io->bytes && !io->status && (spare = take_spare(disk))) {
        state_of(io)->pieces++;
        piece_init(spare, disk, io);
        run(spare, 0);
    }
    if (--state_of(io)->pieces == 0)
        answer_later(io);
}

static void go_on_after_flush(struct task *task)
{
    struct piece *piece = piece_of(task);
    struct store_io *io = piece->io;

    record_status(io, task->status);
    if (io->status == 0 && io->op != STORE_FLUSH)
        start_pieces(piece->transfer.disk, io);
    else
        answer(task);
}

void store_submit(struct store *store, struct ring *ring, struct store_io *io)
{
    struct disk *disk = CONTAINER_OF(store, struct object_store, store)->disk;
    struct task *task = &first_piece(io)->transfer.task;

    io->ring = ring;
    io->store = store;
    state_of(io)->untaken = state_of(io)->awaited_round = io->status = 0;
    io->sync_failed = false;
    piece_init(first_piece(io), disk, io);
    disk_check_length(disk);
    if (io->op == STORE_MAP) {
        record_status(io, find_extents(disk, io));
        answer_later(io);
    } else if (io->only_asks) {
        io->status = change_needs_space(disk, object_of(io), io) ? -ENOSPC : 0;
        answer_later(io);
    } else if (io->op != STORE_READ && !disk->is_writable) {
        record_status(io, -EROFS);
        answer_later(io);
    } else if (io->op == STORE_FLUSH || io->flush_first) {
        task->resume = go_on_after_flush;
        if (flush_wait(disk, task))
            return;
        record_status(io, task->status);
        answer_later(io);
    } else {
        start_pieces(disk, io);
    }
}
