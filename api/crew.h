/* Threads that each do one kind of job for one object, so that a slow node holds up only its own.
 * One thread manages a crew. */
#pragma once

#include "common/list.h"

struct crew {
    void (*work)(void *context, const char *id);
    void *context;
    size_t most;

    struct list jobs;
    size_t count;
};

void crew_init(struct crew *crew, void (*work)(void *, const char *), void *context, size_t most);

/* Does nothing if a job for that ID is running, or no thread is to be had. Ask again later. */
void crew_hire(struct crew *crew, const char *id);

/* Waits until all jobs have ended. */
void crew_dismiss(struct crew *crew);
