/* A thread that looks for all that berth-api does without a request, and has crews do it. */
#pragma once

#include "api/http/request.h"
#include "common/keyed_jobs.h"

enum {
    DUTIES_MAX = 12
};

struct duties {
    struct api *api;
    pthread_t thread;
    struct keyed_jobs crews[DUTIES_MAX];
    uint64_t due_ms[DUTIES_MAX];
};

int duties_start(struct duties *duties, struct api *api);

/* Open the API's `closing` first. Waits for calls that are under way. */
void duties_stop(struct duties *duties);
