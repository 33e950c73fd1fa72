/* A pool's thread that finds the holes of its volumes. io_uring cannot, and a seek may block. */
#pragma once

#include "blockd/store/store.h"

struct extent_thread;

int extent_thread_new(struct extent_thread **thread);

/* Call it when no IO is left. Accepts NULL. */
void extent_thread_free(struct extent_thread *thread);

/* Takes a STORE_MAP, runs its store's `map`, and completes it on its ring. */
void extent_thread_submit(struct extent_thread *thread, struct store_io *io);
