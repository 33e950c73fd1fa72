/* A pool's thread that copies files sparsely. Its copies take turns, with one IO at a time, so a
 * large one holds up neither the small ones nor the volumes. Any thread may call these. */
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

/* Takes over the descriptors, even if it fails. -EBUSY if it has too many copies. */
int file_copier_start(struct file_copier *copier, const struct copy_job *job);

/* Gives the copy's outcome and forgets it; 0 means that the target is durable. Otherwise -ESRCH if
 * there is no copy of that revision, or at the deadline -EINPROGRESS and a percentage. */
int file_copier_await(struct file_copier *copier, const char *id, uint64_t revision,
                      uint64_t deadline_ms, unsigned *percent);

/* Forgets one copy, or with NULL all. One more slice may still reach its target. */
void file_copier_cancel(struct file_copier *copier, const char *id);
