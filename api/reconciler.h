/* A thread that finishes the changes which a crash, an unreachable node or a long copy left
 * unconfirmed, undoes those that the node refuses, and does the housekeeping. */
#pragma once

#include <semaphore.h>

#include "api/request.h"

struct reconciler {
    struct api *api;
    pthread_t thread;
    sem_t stop;
};

int reconciler_start(struct reconciler *reconciler, struct api *api);

/* Set the link's `is_closing` first. Waits for a call that is under way. */
void reconciler_stop(struct reconciler *reconciler);
