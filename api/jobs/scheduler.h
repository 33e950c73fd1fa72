/* A thread that looks for all that berth-api does without a request, and starts a job for each
 * node, tenant or move that needs one. A job takes the service and an ID, and runs on its own
 * thread. */
#pragma once

#include "api/core/service.h"
#include "common/keyed_jobs.h"

enum {
    JOB_KINDS_MAX = 12
};

struct job_scheduler {
    struct service *service;
    pthread_t thread;
    struct keyed_jobs jobs[JOB_KINDS_MAX];
    uint64_t due_ms[JOB_KINDS_MAX];
};

int job_scheduler_start(struct job_scheduler *scheduler, struct service *service);

/* Open the service's `closing` first. Waits for calls that are under way. */
void job_scheduler_stop(struct job_scheduler *scheduler);
