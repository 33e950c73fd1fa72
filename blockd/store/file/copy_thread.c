#include "blockd/store/file/copy_thread.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "blockd/store/file/pool.h"
#include "common/clock.h"
#include "common/list.h"
#include "common/macros.h"
#include "common/os/pages.h"
#include "common/units.h"

#define SLICE_BYTES MIB

enum {
    COPIES_MAX = 256
};

struct copy {
    struct copy_job job;
    struct list link;
    uint64_t offset;
    int status; /* -EINPROGRESS until it has ended */
};

struct file_copier {
    pthread_t thread;
    char *buffer;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list copies; /* in round-robin order */
    unsigned count;
    struct copy *running; /* if it is cancelled meanwhile, the thread frees it */
    bool stopping;
};

static bool is_zeros(const char *bytes, size_t count)
{
    return !*bytes && memcmp(bytes, bytes + 1, count - 1) == 0;
}

static int transfer(const struct copy_job *job, char *buffer, uint64_t offset, size_t bytes)
{
    ssize_t moved = pread(job->from_fd, buffer, bytes, offset);

    if (moved != (ssize_t)bytes)
        return moved < 0 ? -errno : STORE_DAMAGED;
    if (is_zeros(buffer, bytes))
        return 0;
    int r = job->needs_space ? file_space_require(job->to_fd, SLICE_BYTES) : 0;
    if (r < 0)
        return r;
    moved = pwrite(job->to_fd, buffer, bytes, offset);
    if (moved != (ssize_t)bytes)
        return moved < 0 ? -errno : -ENOSPC;
    return 0;
}

/* If the source was truncated during the copy, its missing end has looked like a hole. */
static int finish_copy(const struct copy_job *job)
{
    int r = file_space_require_length(job->from_fd, job->bytes);

    return r == 0 && fsync(job->to_fd) < 0 ? -errno : r;
}

/* Copies the next piece of data, and moves `*offset` past it. */
static int copy_slice(const struct copy_job *job, char *buffer, uint64_t *offset)
{
    int64_t data = lseek(job->from_fd, *offset, SEEK_DATA);

    if (data < 0 && errno != ENXIO)
        return -errno;
    if (data < 0 || (uint64_t)data >= job->bytes)
        return finish_copy(job);
    int64_t hole = lseek(job->from_fd, data, SEEK_HOLE);
    if (hole < 0)
        return -errno;
    uint64_t start = data - data % PAGE_BYTES, end = roundup(MAX(hole, data + 1), PAGE_BYTES);
    *offset = MIN(MIN(end, start + SLICE_BYTES), job->bytes);
    int r = transfer(job, buffer, start, *offset - start);
    return r < 0 ? r : -EINPROGRESS;
}

static void copy_free(struct copy *copy)
{
    close(copy->job.from_fd);
    close(copy->job.to_fd);
    free(copy);
}

static struct copy *next_in_turn_locked(struct file_copier *copier)
{
    list_for_each (struct copy, copy, &copier->copies, link) {
        if (copy->status == -EINPROGRESS) {
            list_remove(&copy->link);
            list_append(&copier->copies, &copy->link);
            return copy;
        }
    }
    return NULL;
}

static void take_turn(struct file_copier *copier, struct copy *copy)
{
    uint64_t offset = copy->offset;

    copier->running = copy;
    pthread_mutex_unlock(&copier->lock);
    int status = copy_slice(&copy->job, copier->buffer, &offset);
    /* Free the failed copy's space for the volumes now, instead of when its result is collected. */
    if (status == -ENOSPC && ftruncate(copy->job.to_fd, 0) < 0)
        status = -errno;
    pthread_mutex_lock(&copier->lock);
    copier->running = NULL;
    copy->offset = offset;
    copy->status = status;
    if (list_is_empty(&copy->link))
        copy_free(copy);
    else if (status != -EINPROGRESS)
        pthread_cond_broadcast(&copier->changed);
}

static void *copier_thread(void *argument)
{
    struct file_copier *copier = argument;

    pthread_setname_np(pthread_self(), "berth-copier");
    pthread_mutex_lock(&copier->lock);
    while (!copier->stopping) {
        struct copy *copy = next_in_turn_locked(copier);
        if (copy)
            take_turn(copier, copy);
        else
            pthread_cond_wait(&copier->changed, &copier->lock);
    }
    pthread_mutex_unlock(&copier->lock);
    return NULL;
}

static void forget_locked(struct file_copier *copier, struct copy *copy)
{
    list_remove(&copy->link);
    copier->count--;
    if (copy != copier->running)
        copy_free(copy);
}

int file_copier_start(struct file_copier *copier, const struct copy_job *job)
{
    struct copy *copy = malloc(sizeof(*copy));

    if (!copy) {
        close(job->from_fd);
        close(job->to_fd);
        return -ENOMEM;
    }
    *copy = (struct copy){*job, .status = -EINPROGRESS};
    pthread_mutex_lock(&copier->lock);
    list_append(&copier->copies, &copy->link);
    int r = ++copier->count > COPIES_MAX ? -EBUSY : 0;
    if (r < 0)
        forget_locked(copier, copy);
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    return r;
}

static int take_status_locked(struct file_copier *copier, const char *id, uint64_t revision,
                              unsigned *percent)
{
    list_for_each (struct copy, copy, &copier->copies, link) {
        if (strcmp(copy->job.id, id) != 0 || copy->job.revision != revision)
            continue;
        int status = copy->status;
        *percent = MIN(copy->offset / PAGE_BYTES * 100 / (copy->job.bytes / PAGE_BYTES), 99);
        if (status != -EINPROGRESS)
            forget_locked(copier, copy);
        return status;
    }
    return -ESRCH;
}

int file_copier_await(struct file_copier *copier, const char *id, uint64_t revision,
                      uint64_t deadline_ms, unsigned *percent)
{
    const struct timespec deadline = timespec_from_ms(deadline_ms);
    int r, late = 0;

    pthread_mutex_lock(&copier->lock);
    while ((r = take_status_locked(copier, id, revision, percent)) == -EINPROGRESS && !late)
        late = pthread_cond_clockwait(&copier->changed, &copier->lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&copier->lock);
    return r;
}

void file_copier_cancel(struct file_copier *copier, const char *id)
{
    pthread_mutex_lock(&copier->lock);
    list_for_each (struct copy, copy, &copier->copies, link) {
        if (!id || strcmp(copy->job.id, id) == 0)
            forget_locked(copier, copy);
    }
    pthread_mutex_unlock(&copier->lock);
}

static void release(struct file_copier *copier)
{
    if (copier->buffer)
        munmap(copier->buffer, SLICE_BYTES);
    free(copier);
}

int file_copier_new(struct file_copier **out)
{
    struct file_copier *copier = malloc(sizeof(*copier));

    if (!copier)
        return -ENOMEM;
    *copier = (struct file_copier){.buffer = pages_map(SLICE_BYTES),
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    list_init(&copier->copies);
    int r =
        copier->buffer ? -pthread_create(&copier->thread, NULL, copier_thread, copier) : -ENOMEM;
    if (r < 0)
        release(copier);
    else
        *out = copier;
    return r;
}

void file_copier_free(struct file_copier *copier)
{
    if (!copier)
        return;
    pthread_mutex_lock(&copier->lock);
    copier->stopping = true;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    pthread_join(copier->thread, NULL);
    file_copier_cancel(copier, NULL);
    release(copier);
}
