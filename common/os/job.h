/* Runs work that may block on a thread of its own. One thread owns a job: it starts the job, and
 * later polls or waits for its end. The owner embeds the job in a struct that holds the work's
 * arguments, and `run` finds them with CONTAINER_OF. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* It starts zeroed, can run many times, and must outlive its thread. While it is running, the owner
 * must not change what `run` reads, nor look at `result` and `error`. */
struct job {
    int (*run)(struct job *job);
    int result;         /* what `run` last returned */
    struct error error; /* for `run` to fill in when it fails */

    pthread_t thread;
    bool is_running; /* until the owner has seen the run end */
    uint64_t ended_ms;
    struct error reported; /* the failure that job_report() last saw, or empty */
};

/* Whether the job has never run, or has been idle for at least `pause_ms`. */
bool job_is_due(const struct job *job, uint64_t pause_ms);

/* Returns false if no thread can be created. The job then counts as having just ended, so that
 * job_is_due() spaces out the retries. */
bool job_start(struct job *job, int (*run)(struct job *job));

/* Returns true once for each run that has ended. It never blocks. */
bool job_has_ended(struct job *job);

/* Blocks until the job is idle. */
void job_wait(struct job *job);

/* Logs "cannot ACTION OBJECT yet" if the run has failed, unless the run before failed the same way.
 */
void job_report(struct job *job, const char *action, const char *object);
