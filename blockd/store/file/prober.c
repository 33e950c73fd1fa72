#include "blockd/store/file/prober.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "common/latch.h"
#include "common/os/pages.h"

enum {
    /* So that the reads take little of a slow disk's time. */
    REST_PER_READ_TIME = 4,
    LEAST_REST_MS = DEVICE_QUICK_MS / 4,
    MOST_REST_MS = 1000,
};

struct file_prober {
    int fd;
    struct device_queue *queue;
    pthread_t thread;
    atomic_bool is_asked;
    sem_t wakes;
    struct latch stopped;
};

static void read_block(struct file_prober *prober)
{
    alignas(PAGE_BYTES) char buffer[PAGE_BYTES];
    device_stamp began = device_now();

    if (pread(prober->fd, buffer, PAGE_BYTES, 0) > 0)
        device_queue_note_answer(prober->queue, began);
}

static void *run_thread(void *argument)
{
    struct file_prober *prober = argument;
    uint64_t rest_ms = 0;

    pthread_setname_np(pthread_self(), "berth-prober");
    while (!latch_wait(&prober->stopped, monotonic_ms() + rest_ms)) {
        atomic_store(&prober->is_asked, false);
        sem_wait(&prober->wakes);
        if (!atomic_load(&prober->is_asked))
            continue;
        uint64_t began_ms = monotonic_ms();
        read_block(prober);
        rest_ms = (monotonic_ms() - began_ms) * REST_PER_READ_TIME;
        rest_ms = MIN(MAX(rest_ms, LEAST_REST_MS), MOST_REST_MS);
    }
    return NULL;
}

int file_prober_new(int fd, struct device_queue *queue, struct file_prober **out)
{
    struct file_prober *prober = malloc(sizeof(*prober));

    if (!prober)
        return -ENOMEM;
    *prober = (struct file_prober){.fd = fd, .queue = queue};
    sem_init(&prober->wakes, 0, 0);
    latch_init(&prober->stopped);
    int r = -pthread_create(&prober->thread, NULL, run_thread, prober);
    if (r < 0)
        free(prober);
    else
        *out = prober;
    return r;
}

void file_prober_free(struct file_prober *prober)
{
    if (!prober)
        return;
    latch_open(&prober->stopped);
    sem_post(&prober->wakes);
    pthread_join(prober->thread, NULL);
    free(prober);
}

void file_prober_ask(struct file_prober *prober)
{
    if (!RELAXED_LOAD(&prober->is_asked) && !atomic_exchange(&prober->is_asked, true))
        sem_post(&prober->wakes);
}
