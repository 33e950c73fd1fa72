/* Linked into a copy of berth-blockd for the ceiling of a benchmark: it stores and reads nothing.
 */
#include "blockd/store/disk/engine/disk.h"

/* The linker's --wrap sets these names. */
typeof(disk_open_store) real_open_store __asm__("__real_disk_open_store");
typeof(disk_open_store) open_empty_store __asm__("__wrap_disk_open_store");

static void prepare(UNUSED struct ring_op *op, struct io_uring_sqe *entry)
{
    io_uring_prep_nop(entry);
}

static void complete(struct ring_op *op, const struct io_uring_cqe *result)
{
    struct store_io *io = CONTAINER_OF(op, struct store_io, ring_op);

    io->done(io, result->res);
}

static void submit(UNUSED struct store *store, struct ring *ring, struct store_io *io)
{
    io->sync_failed = false;
    io->extent_count = 0;
    io->ring_op.prepare = prepare;
    io->ring_op.complete = complete;
    ring_queue(ring, &io->ring_op);
}

int open_empty_store(struct disk *disk, const char *name, struct store **store)
{
    int r = real_open_store(disk, name, store);

    if (r == 0)
        (*store)->submit = submit;
    return r;
}
