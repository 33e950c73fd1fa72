/* Threads that each do one kind of job for one object, so that a slow node holds up only its own.
 * One thread manages a jobs. */
#pragma once

#include "common/list.h"

struct keyed_jobs {
    void (*work)(void *context, const char *id);
    void *context;
    size_t most;

    struct list running;
    size_t count;
};

void keyed_jobs_init(struct keyed_jobs *jobs, void (*work)(void *, const char *), void *context,
                     size_t most);

/* Does nothing if a job for that ID is running, or no thread is to be had. Ask again later. */
void keyed_jobs_start(struct keyed_jobs *jobs, const char *id);

/* Waits until all jobs have ended. */
void keyed_jobs_join_all(struct keyed_jobs *jobs);
