/* Writes audit events in the background, so that a request without a valid token is answered
 * without waiting for the catalog's lock. */
#pragma once

#include "api/catalog/catalog.h"
#include "common/list.h"
#include "model/audit_event.h"

struct audit_queue {
    struct catalog *catalog;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting;
    uint64_t added, finished; /* counts of events */
    bool is_running;
};

int audit_queue_start(struct audit_queue *queue, struct catalog *catalog);

/* Writes what is waiting first. */
void audit_queue_stop(struct audit_queue *queue);

/* Copies the event, or drops it if the queue is full or not running. */
void audit_queue_add(struct audit_queue *queue, const struct audit_event *event);

/* Waits for the events that have been added so far. Call it outside a transaction. */
void audit_queue_flush(struct audit_queue *queue);
