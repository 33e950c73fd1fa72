/* A thread that serves sessions. It owns their queues, buffers and attachments, and never blocks
 * except to sleep when idle. Other threads reach those objects through its ring's mailbox. */
#pragma once

#include "blockd/load.h"
#include "blockd/throttle.h"
#include "common/error.h"
#include "common/latch.h"
#include "transport/rtrs.h"

#define WORKER_THREAD_NAME "berth-worker"

struct worker {
    struct rtrs_poller *poller;
    struct ring ring;
    struct throttle_port port;
    struct load load;
    pthread_t thread;

    /* Private. */
    struct latch started;
    int start_result;
    struct ring_watch poller_watch;
    struct message stop_message;
    bool stopping;
};

/* The worker and io_uring's helper threads run on the caller's CPUs. */
int worker_start(struct worker *worker, struct throttle *throttle, struct error *error);

/* Before it has sessions. The worker goes on polling, and its helpers keep the other CPUs. */
int worker_pin(struct worker *worker, int cpu);

/* Call it when its sessions have no paths and no IO left. */
void worker_stop(struct worker *worker);
