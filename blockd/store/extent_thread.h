/* A pool's thread that finds the holes in its volumes. io_uring has no operation for that, and a
 * seek may block. Tenants take turns at it. */
#pragma once

#include "blockd/store/store.h"

struct extent_thread;

int extent_thread_new(struct extent_thread **thread);

/* Call it when no IO is left. Accepts NULL. */
void extent_thread_free(struct extent_thread *thread);

/* Runs the store's map(), and then completes the IO on the ring that submitted it. */
void extent_thread_submit(struct extent_thread *thread, struct store_io *io);
