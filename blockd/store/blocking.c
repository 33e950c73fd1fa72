/* Synchronous IO, for threads that may block. */
#include "blockd/store/store.h"
#include "common/macros.h"
#include "common/os/pages.h"

enum {
    UNDER_WAY = 1
};

struct awaited {
    struct store_io io;
    int status;
};

static void note_status(struct store_io *io, int status)
{
    CONTAINER_OF(io, struct awaited, io)->status = status;
}

int store_run(struct store *store, struct ring *ring, struct store_io *io)
{
    struct awaited awaited = {*io, UNDER_WAY};

    awaited.io.done = note_status;
    store->submit(store, ring, &awaited.io);
    while (awaited.status == UNDER_WAY) {
        ring_submit(ring, RING_FOREVER);
        ring_reap(ring);
    }
    io->extent_count = awaited.io.extent_count;
    io->sync_failed = awaited.io.sync_failed;
    return awaited.status;
}

/* The last page is never skipped, so that a store whose end is missing says so. */
int64_t store_find_data(struct store *store, struct ring *ring, uint64_t *offset, uint64_t end,
                        uint32_t most_bytes)
{
    struct store_extent extent = {0};

    if (store->skip_holes)
        *offset = MAX(*offset, MIN(store->skip_holes(store, *offset), end - PAGE_BYTES));
    struct store_io io = {STORE_MAP, MIN(end - *offset, store->skip_holes ? most_bytes : GIB),
                          *offset, &extent, .first_extent_only = true};
    int r = store_run(store, ring, &io);
    if (r < 0 || !extent.is_hole)
        return r ?: (int64_t)MIN(extent.bytes, most_bytes);
    *offset += extent.bytes;
    return 0;
}
