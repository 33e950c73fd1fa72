/* Opening volumes for their attachments. */
#include <stdio.h>

#include "blockd/control/node.h"
#include "common/index.h"
#include "common/log.h"

/* A volume that may have lost writes stays here for as long as that cannot be recorded. One that
 * only could not be opened is tried afresh next time. */
void volume_release(struct node *node, struct volume *volume)
{
    struct store *store = NULL;

    pthread_mutex_lock(&node->lock);
    if (--volume->users == 0) {
        volume_leave_scheduler(node, volume);
        health_record_failure(node, volume);
        store = volume->store;
        volume->store = NULL;
        if (!volume->lost_writes || volume->is_failure_recorded) {
            index_remove(&node->volumes, volume);
            free(volume);
        }
    }
    pthread_mutex_unlock(&node->lock);
    if (store)
        store->close(store);
}

static void volume_free(void *object)
{
    struct volume *volume = object;

    if (volume->store)
        volume->store->close(volume->store);
    free(volume);
}

static void leave_scheduler(void *volume, void *node)
{
    volume_leave_scheduler(node, volume);
}

void volumes_free_all(struct node *node)
{
    index_for_each(&node->volumes, leave_scheduler, node);
    tdestroy(node->volumes, volume_free);
}

static struct volume *use_if_known(struct node *node, const char *id)
{
    NODE_LOCKED(node);
    struct volume *volume = index_find(&node->volumes, id);

    if (volume)
        volume->users++;
    return volume;
}

static void open_store(struct volume *volume, const struct volume_record *record)
{
    struct pool *pool = record->pool;
    int r = pool->ops->open(pool, &record->shape, record->block_bytes, &volume->store);

    if (r == 0)
        return;
    log_error("cannot open volume %s in pool %s: %s", volume->id, pool->name,
              r == -ENODATA ? "its file is too short" : strerror(-r));
    atomic_store(&volume->failed, true);
}

bool volume_is_held_elsewhere(struct node *node, const struct volume *volume)
{
    struct volume_record record;
    struct store *store;

    if (volume->store)
        return volume->store->is_held(volume->store);
    if (volume_load_record(node, volume->id, &record) < 0)
        return true;
    int r = record.pool->ops->open(record.pool, &record.shape, record.block_bytes, &store);
    /* A file that is gone, or whose filesystem has shut down, is beyond the reach of old IO. */
    if (r < 0)
        return r != -ENOENT && r != -ENODATA && r != -EIO;
    bool is_held = store->is_held(store);
    store->close(store);
    return is_held;
}

int volume_acquire(struct node *node, const char *id, struct volume **out)
{
    struct volume *volume = use_if_known(node, id);
    struct volume_record record;

    if (volume) {
        *out = volume;
        return 0;
    }
    int r = volume_load_record(node, id, &record);
    if (r < 0)
        return r;
    volume = malloc(sizeof(*volume));
    if (!volume)
        return -ENOMEM;
    *volume = (struct volume){.size_bytes = record.shape.size_bytes,
                              .block_bytes = record.block_bytes,
                              .write_back = record.pool->write_back,
                              .pool_index = node_find_pool_index(node, record.pool->name),
                              .failed = record.has_failed,
                              .alarm = &node->alarm,
                              .users = 1};
    list_init(&volume->attachments);
    snprintf(volume->id, sizeof(volume->id), "%s", id);

    if (!record.has_failed)
        open_store(volume, &record);
    pthread_mutex_lock(&node->lock);
    r = index_add(&node->volumes, volume);
    pthread_mutex_unlock(&node->lock);
    if (r < 0) {
        volume_free(volume);
        return r;
    }
    *out = volume;
    return 0;
}
