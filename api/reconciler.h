/* A thread that finishes the changes which a crash or an unreachable node left unconfirmed, and
 * undoes the creations that the node refuses. */
#pragma once

#include <semaphore.h>

#include "api/catalog.h"
#include "api/node_client.h"
#include "api/owners.h"

struct reconciler {
    struct catalog *catalog;
    struct node_link *node;
    struct owners *owners;
    pthread_t thread;
    sem_t stop;
};

int reconciler_start(struct reconciler *reconciler, struct catalog *catalog, struct node_link *node,
                     struct owners *owners);

/* Set the link's `is_closing` first. Waits for a call that is under way. */
void reconciler_stop(struct reconciler *reconciler);
