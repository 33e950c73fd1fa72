/* A pool's thread that finds the holes of its files. io_uring cannot, and a seek may block. */
#pragma once

#include "blockd/store/store.h"

struct file_mapper;

int file_mapper_new(struct file_mapper **mapper);

/* Call it when no IO is left. Accepts NULL. */
void file_mapper_free(struct file_mapper *mapper);

/* Takes a STORE_MAP of a file store, and completes it on its ring. */
void file_mapper_submit(struct file_mapper *mapper, struct store_io *io);
