#include "blockd/worker.h"

#include <errno.h>
#include <string.h>

static void wake_poller(struct ring_watch *watch)
{
    rtrs_poller_wake(CONTAINER_OF(watch, struct worker, poller_watch)->poller);
}

static void serve(struct worker *worker)
{
    struct ring *ring = &worker->ring;

    ring_watch(ring, &worker->poller_watch, rtrs_poller_fd(worker->poller), wake_poller);
    while (!worker->stopping) {
        worker->port.now_ns = monotonic_ns();
        bool busy = ring_reap(ring);

        busy |= rtrs_poller_run(worker->poller);
        busy |= throttle_run(&worker->port);
        busy = busy || !rtrs_poller_arm(worker->poller);
        ring_submit(ring, busy ? 0 : throttle_deadline_ns(&worker->port));
    }
}

static void *worker_thread(void *argument)
{
    struct worker *worker = argument;
    int r = ring_init(&worker->ring);

    pthread_setname_np(pthread_self(), WORKER_THREAD_NAME);
    worker->start_result = r;
    latch_open(&worker->started);
    if (r == 0) {
        serve(worker);
        ring_destroy(&worker->ring);
    }
    return NULL;
}

int worker_start(struct worker *worker, struct throttle *throttle, struct error *error)
{
    int r = rtrs_poller_new(&worker->poller);

    throttle_port_init(&worker->port, throttle, &worker->ring);
    latch_init(&worker->started);
    if (r == 0)
        r = -pthread_create(&worker->thread, NULL, worker_thread, worker);
    if (r < 0) {
        rtrs_poller_free(worker->poller);
        return error_set(error, r, "cannot start a worker thread: %s", strerror(-r));
    }

    latch_wait(&worker->started, LATCH_FOREVER);
    r = worker->start_result;
    if (r == 0)
        return 0;
    pthread_join(worker->thread, NULL);
    rtrs_poller_free(worker->poller);
    return error_set(error, r,
                     "cannot set up io_uring: %s; check the memlock limit, the sysctl "
                     "kernel.io_uring_disabled and any seccomp filter",
                     strerror(-r));
}

static void begin_stopping(struct message *message)
{
    CONTAINER_OF(message, struct worker, stop_message)->stopping = true;
}

void worker_stop(struct worker *worker)
{
    mailbox_post(&worker->ring.mailbox, &worker->stop_message, begin_stopping);
    pthread_join(worker->thread, NULL);
    rtrs_poller_free(worker->poller);
}
