/* Linked into a copy of berth-blockd for the ceiling of a benchmark: it stores and reads nothing.
 */
#include "blockd/store/file/store.h"

/* The linker's --wrap sets these names. */
typeof(file_store_new) real_store_new __asm__("__real_file_store_new");
typeof(file_store_new) empty_store_new __asm__("__wrap_file_store_new");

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

int empty_store_new(int fd, const struct file_store_config *config, struct store **store)
{
    int r = real_store_new(fd, config, store);

    if (r == 0)
        (*store)->submit = submit;
    return r;
}
