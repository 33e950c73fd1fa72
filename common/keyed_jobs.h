/* Runs one kind of work for many objects, with at most one job for each object's ID. Each job has
 * its own thread, so that slow work on one object, such as a node, delays no other. Only one thread
 * may call these functions. */
#pragma once

#include "common/list.h"

struct keyed_jobs {
    void (*work)(void *context, const char *id);
    void *context;
    size_t most; /* jobs that may run at once */

    struct list running;
    size_t count;
};

void keyed_jobs_init(struct keyed_jobs *jobs, void (*work)(void *, const char *), void *context,
                     size_t most);

/* Does nothing if a job for that ID is running, if `most` jobs are, or if no thread can be created.
 * The caller is expected to ask again later. */
void keyed_jobs_start(struct keyed_jobs *jobs, const char *id);

/* Waits until all jobs have ended. */
void keyed_jobs_join_all(struct keyed_jobs *jobs);
