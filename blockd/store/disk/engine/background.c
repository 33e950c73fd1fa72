#include "blockd/store/disk/engine/state.h"

static void publish_ring(struct background *background, struct ring *ring)
{
    LOCKED(&background->disk->lock);

    background->ring = ring;
}

static void *run_thread(void *argument)
{
    struct background *background = argument;
    struct disk *disk = background->disk;
    struct ring ring;
    int r = blocking_ring_init(&ring);

    pthread_setname_np(pthread_self(), background->name);
    if (r < 0) {
        disk_fail(disk, r, "cannot set up io_uring");
        return NULL;
    }
    publish_ring(background, &ring);
    while (!disk->is_closing) {
        int64_t deadline_ns = background->work(disk, &ring);

        if (deadline_ns && !disk->is_closing)
            task_sleep_until(&ring, deadline_ns);
    }
    publish_ring(background, NULL);
    ring_destroy(&ring);
    return NULL;
}

int background_start(struct background *background)
{
    int r = -pthread_create(&background->thread, NULL, run_thread, background);

    background->is_started = r == 0;
    return r;
}

void background_wake_locked(struct background *background)
{
    if (background->ring)
        mailbox_wake(&background->ring->mailbox);
}

void background_join(struct background *background)
{
    if (!background->is_started)
        return;
    pthread_mutex_lock(&background->disk->lock);
    background_wake_locked(background);
    task_wake_all(&background->disk->stalled);
    pthread_mutex_unlock(&background->disk->lock);
    pthread_join(background->thread, NULL);
}
