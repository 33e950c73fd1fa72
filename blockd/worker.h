/* A thread that serves sessions. It owns their queues, buffers and attachments, and never blocks
 * except to sleep when idle. Other threads reach those objects through its ring's mailbox. */
#pragma once

#include "blockd/throttle.h"
#include "common/error.h"
#include "common/latch.h"
#include "transport/rtrs.h"

#define WORKER_THREAD_NAME "berth-worker"

struct worker {
    struct rtrs_poller *poller;
    struct ring ring;
    struct throttle_port port;
    unsigned session_count; /* under the node's lock */

    /* Private. */
    pthread_t thread;
    struct latch started;
    int start_result;
    struct ring_watch poller_watch;
    struct message stop_message;
    bool stopping;
};

int worker_start(struct worker *worker, struct throttle *throttle, struct error *error);

/* Call it when its sessions have no paths and no IO left. */
void worker_stop(struct worker *worker);
