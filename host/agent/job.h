/* Work that may block, on a thread of its own. The main thread starts it and looks in on it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "client/client.h"

/* It starts zeroed, and must outlive its thread. What `run` reads is not changed meanwhile. */
struct job {
    int (*run)(struct job *job);
    int result;
    struct client_error error;

    pthread_t thread;
    bool is_running;
    uint64_t ended_ms;
    struct error reported;
};

/* Whether it is idle, and has been for that long. */
bool job_is_due(const struct job *job, uint64_t pause_ms);

/* Without a thread, it counts as having run, so that it is tried again later. */
void job_start(struct job *job, int (*run)(struct job *job));

/* Returns true once for each run that has ended. */
bool job_has_ended(struct job *job);

/* Logs a failure, unless it is the same as the last run's. */
void job_report(struct job *job, const char *action, const char *object);
