/* A pool's thread that finds the holes of its volumes. io_uring cannot, and a seek may block. */
#pragma once

#include "blockd/store/store.h"

struct mapper;

int mapper_new(struct mapper **mapper);

/* Call it when no IO is left. Accepts NULL. */
void mapper_free(struct mapper *mapper);

/* Takes a STORE_MAP, runs its store's `map`, and completes it on its ring. */
void mapper_submit(struct mapper *mapper, struct store_io *io);
