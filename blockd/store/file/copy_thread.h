/* A pool's thread that copies files sparsely. Its copies take turns, with one IO at a time, so a
 * large copy holds up neither small copies nor the volumes. Any thread may call these functions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/id.h"

struct file_copier;

struct copy_job {
    char id[ID_SIZE];
    uint64_t revision;
    int from_fd, to_fd; /* the target reads as zeros, and is large enough */
    uint64_t bytes;     /* a multiple of a page */
    bool needs_space;   /* the target is thin */
};

int file_copier_new(struct file_copier **copier);

/* Drops the unfinished copies. Accepts NULL. */
void file_copier_free(struct file_copier *copier);

/* Takes over the descriptors, even if it fails. Returns -EBUSY if there are too many copies. */
int file_copier_start(struct file_copier *copier, const struct copy_job *job);

/* Returns the copy's result and forgets the copy; 0 means that the target is durable. Returns
 * -ESRCH if there is no copy with that ID and revision. At the deadline, returns -EINPROGRESS and
 * sets `percent`. */
int file_copier_await(struct file_copier *copier, const char *id, uint64_t revision,
                      uint64_t deadline_ms, unsigned *percent);

/* Cancels the copy to `id`, or all copies if that is NULL. One more slice may still be written to a
 * cancelled copy's target. */
void file_copier_cancel(struct file_copier *copier, const char *id);
