/* Synchronous IO, for threads that may block. */
#include "blockd/store/store.h"
#include "common/macros.h"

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
