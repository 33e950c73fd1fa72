#include "blockd/control/volumes/failures.h"

#include <poll.h>

#include "blockd/control/state/pool_history.h"
#include "blockd/control/volumes/records.h"
#include "common/index.h"

void failure_store_locked(struct node *node, struct volume *volume)
{
    if (!atomic_load(&volume->lost_writes) || volume->is_failure_recorded)
        return;
    volume->is_failure_recorded =
        sql_run(node->db, "UPDATE volumes SET has_failed = 1 WHERE id = $1",
                SQL_TEXT(volume->id)) == 0;
    /* Even if the failure could not be stored, it is better to fail the client's IO than to keep it
     * waiting. */
    atomic_store(&volume->failed, true);
}

int failure_clear(struct node *node, const struct change *change)
{
    int r = volume_require_detached(node, change);
    NODE_LOCKED(node);
    struct volume *volume = index_find(&node->volumes, change->id);

    if (r == 0 && volume && volume->users)
        return problem_set(change->problem, 503, "busy", "The volume is still being closed.");
    if (r == 0)
        r = sql_run(node->db, "UPDATE volumes SET has_failed = 0 WHERE id = $1",
                    SQL_TEXT(change->id));
    if (r == 0 && volume) {
        index_remove(&node->volumes, volume);
        free(volume);
    }
    return r;
}

static void record(void *volume, void *node)
{
    failure_store_locked(node, volume);
}

/* The recorder has its own thread, because volumes can also fail while the node is stopping. */
static void *recorder_thread(void *argument)
{
    struct node *node = argument;

    pthread_setname_np(pthread_self(), "berth-recorder");
    for (bool is_last = false; !is_last;) {
        poll(&(struct pollfd){node->alarm.fd, POLLIN, 0}, 1, -1);
        mailbox_dispatch(&node->alarm);
        NODE_LOCKED(node);
        index_for_each(&node->volumes, record, node);
        is_last = !node->is_recording;
    }
    return NULL;
}

int failure_recorder_start(struct node *node)
{
    int r = mailbox_init(&node->alarm);
    NODE_LOCKED(node);

    if (r == 0)
        r = -pthread_create(&node->recorder, NULL, recorder_thread, node);
    node->is_recording = r == 0;
    return r;
}

void volume_sync_cache(struct volume *volume)
{
    bool has_cache =
        volume->store && volume->write_back && volume->writers && !atomic_load(&volume->failed);
    int r = has_cache ? volume->store->sync(volume->store) : 0;

    if (r < 0)
        volume_fail(volume, r);
}

/* A volume without a writer has nothing in the cache, because a detach flushes. */
static void on_cache_loss(struct cache_watcher *watcher, int status)
{
    struct volume *volume = CONTAINER_OF(watcher, struct volume, cache_watcher);

    if (volume->writers)
        volume_fail(volume, status);
}

void volume_watch_cache(struct volume *volume, struct store *store)
{
    volume->cache_watcher.on_loss = on_cache_loss;
    if (volume->write_back && store->watch_cache)
        store->watch_cache(store, &volume->cache_watcher);
}

void volume_unwatch_cache(struct volume *volume)
{
    struct store *store = volume->store;

    if (store && store->watch_cache)
        store->watch_cache(store, NULL);
}

static void sync_volume(void *volume, UNUSED void *context)
{
    volume_sync_cache(volume);
    volume_unwatch_cache(volume);
}

void failure_recorder_stop(struct node *node)
{
    if (!node->is_recording)
        return;
    index_for_each(&node->volumes, sync_volume, NULL);
    pthread_mutex_lock(&node->lock);
    node->is_recording = false;
    mailbox_wake(&node->alarm);
    pthread_mutex_unlock(&node->lock);
    pthread_join(node->recorder, NULL);
    mailbox_destroy(&node->alarm);
    pool_history_note_stop(node);
}
