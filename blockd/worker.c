#include "blockd/worker.h"

#include <errno.h>
#include <string.h>

#include "common/os/cpus.h"

static void wake_poller(struct ring_watch *watch)
{
    rtrs_poller_wake(CONTAINER_OF(watch, struct worker, poller_watch)->poller);
}

/* Only the rounds that find work count as load. The others poll or sleep. */
static void begin_round(struct worker *worker, bool was_busy)
{
    int64_t now_ns = monotonic_ns();

    if (was_busy)
        RELAXED_STORE(&worker->load.busy_ns,
                      RELAXED_LOAD(&worker->load.busy_ns) + now_ns - worker->port.now_ns);
    worker->port.now_ns = now_ns;
}

static void serve(struct worker *worker)
{
    struct ring *ring = &worker->ring;
    bool busy = false;

    ring_watch(ring, &worker->poller_watch, rtrs_poller_fd(worker->poller), wake_poller);
    while (!worker->stopping) {
        begin_round(worker, busy);
        busy = ring_reap(ring);
        busy |= rtrs_poller_run(worker->poller);
        busy |= throttle_run(&worker->port);
        busy = busy || !rtrs_poller_arm(worker->poller);
        ring_submit(ring, busy ? 0 : throttle_deadline_ns(&worker->port));
    }
}

/* Left to itself, the kernel gives a ring's helper threads all CPUs, or those of one NUMA node. */
static void set_helper_cpus(struct worker *worker, const cpu_set_t *cpus)
{
    io_uring_register_iowq_aff(&worker->ring.uring, sizeof(*cpus), cpus);
}

static void *worker_thread(void *argument)
{
    struct worker *worker = argument;
    const cpu_set_t cpus = cpus_of_thread(pthread_self());
    int r = ring_init(&worker->ring);

    pthread_setname_np(pthread_self(), WORKER_THREAD_NAME);
    if (r == 0)
        set_helper_cpus(worker, &cpus);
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
    load_init(&worker->load, monotonic_ns());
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

struct pinning {
    struct message message;
    struct worker *worker;
    int cpu, result;
    struct latch done;
};

/* A helper thread inherits the worker's CPU, and recent kernels keep it there if that CPU is among
 * those for helpers. So the helpers get only the others. */
static void pin(struct message *message)
{
    struct pinning *pinning = CONTAINER_OF(message, struct pinning, message);
    cpu_set_t own, others = cpus_of_thread(pthread_self());

    CPU_ZERO(&own);
    CPU_SET(pinning->cpu, &own);
    CPU_CLR(pinning->cpu, &others);
    if (CPU_COUNT(&others)) {
        set_helper_cpus(pinning->worker, &others);
        pinning->worker->ring.may_poll = true;
    }
    pinning->result = -pthread_setaffinity_np(pthread_self(), sizeof(own), &own);
    latch_open(&pinning->done);
}

int worker_pin(struct worker *worker, int cpu)
{
    struct pinning pinning = {.worker = worker, .cpu = cpu};

    latch_init(&pinning.done);
    mailbox_post(&worker->ring.mailbox, &pinning.message, pin);
    latch_wait(&pinning.done, LATCH_FOREVER);
    return pinning.result;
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
