#include "blockd/control/volumes/open.h"

#include <stdio.h>

#include "blockd/control/state/change.h"
#include "blockd/control/state/qos_settings.h"
#include "blockd/control/volumes/damage.h"
#include "blockd/control/volumes/failures.h"
#include "blockd/control/volumes/records.h"
#include "blockd/store/guard/guard.h"
#include "common/index.h"
#include "common/log_limit.h"

static void volume_free(void *object)
{
    struct volume *volume = object;
    struct store *store = volume->store;

    if (store)
        store->close(store);
    space_account_close(&volume->account);
    free(volume);
}

/* A volume that may have lost writes stays in memory until that failure has been stored. A volume
 * that merely could not be opened is forgotten, and is tried again on its next use. */
void volume_release(struct node *node, struct volume *volume)
{
    struct store *store = NULL;

    pthread_mutex_lock(&node->lock);
    if (--volume->users == 0) {
        volume_leave_scheduler_locked(node, volume);
        volume_unwatch_cache(volume);
        failure_store_locked(node, volume);
        store = volume->store;
        volume->store = NULL;
        if (!atomic_load(&volume->lost_writes) || volume->is_failure_recorded) {
            index_remove(&node->volumes, volume);
            volume_free(volume);
        }
    }
    pthread_mutex_unlock(&node->lock);
    if (store)
        store->close(store);
}

static void leave_scheduler(void *volume, void *node)
{
    volume_leave_scheduler_locked(node, volume);
}

void volumes_free_all(struct node *node)
{
    pthread_mutex_lock(&node->lock);
    index_for_each(&node->volumes, leave_scheduler, node);
    pthread_mutex_unlock(&node->lock);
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

static int open_in_pool(struct node *node, const char *id, struct store **store)
{
    struct volume_record record;
    int r = volume_load_record(node, id, &record) ?: volume_commit_copy(node, &record);

    return r ?: record.pool->ops->open(record.pool, &record.shape, record.block_bytes, store);
}

static void open_store(struct node *node, struct volume *volume)
{
    struct store *store = NULL;

    if (volume->store || atomic_load(&volume->failed))
        return;
    int r = open_in_pool(node, volume->id, &store);
    if (r == 0) {
        volume->needs_stable_buffers = volume->slot->pool->needs_stable_buffers;
        volume_watch_cache(volume, store);
    }
    volume->store = store;
    if (r == 0 || r == POOL_MISSING)
        return;
    log_error_about("volumes that cannot be opened", "cannot open volume %s in pool %s: %s",
                    volume->id, volume->slot->name,
                    r == STORE_DAMAGED ? "a part of its data is gone" : strerror(-r));
    atomic_store(&volume->failed, true);
}

/* An old process's IO can no longer reach a file that is gone, or whose filesystem has shut down or
 * is not mounted. It may still reach a volume in a pool that merely does not answer. */
static bool is_out_of_reach(const struct pool_slot *slot, int status)
{
    if (status == POOL_MISSING)
        return !slot->config || atomic_load(&slot->attempts) > 0;
    return status == -ENOENT || status == STORE_DAMAGED || status == -EIO;
}

bool volume_is_held_elsewhere(struct node *node, const struct volume *volume)
{
    struct store *store = volume->store;
    struct volume_record record;

    if (store)
        return store->is_held(store);
    if (volume_load_record(node, volume->id, &record) < 0)
        return true;
    if (record.is_lost)
        return false;
    int r = record.pool->ops->open(record.pool, &record.shape, record.block_bytes, &store);
    if (r < 0)
        return !is_out_of_reach(volume->slot, r);
    bool is_held = store->is_held(store);
    store->close(store);
    return is_held;
}

static int add_volume(struct node *node, const char *id, struct volume **out)
{
    struct volume_record record;
    int r = volume_load_record(node, id, &record);

    if (r < 0)
        return r;
    struct volume *volume = malloc(sizeof(*volume));
    if (!volume)
        return -ENOMEM;
    *volume = (struct volume){.size_bytes = record.shape.size_bytes,
                              .block_bytes = record.block_bytes,
                              .thick = record.shape.thick,
                              .write_back = record.pool->write_back,
                              .slot = pools_find_slot(node, record.pool->name),
                              .failed = record.has_failed || record.is_lost,
                              .needs_stable_buffers = true,
                              .alarm = &node->alarm,
                              .users = 1};
    list_init(&volume->attachments);
    snprintf(volume->id, sizeof(volume->id), "%s", id);

    NODE_LOCKED(node);
    r = space_account_open(volume->slot->guard, record.tenant_id, &volume->account)
            ?: index_add(&node->volumes, volume);
    if (r < 0)
        volume_free(volume);
    else
        *out = volume;
    return r;
}

int volume_acquire(struct node *node, const char *id, struct volume **out)
{
    struct volume *volume = use_if_known(node, id);
    int r = volume ? 0 : add_volume(node, id, &volume);

    if (r != 0)
        return r;
    open_store(node, volume);
    *out = volume;
    return 0;
}

int volume_require_usable(struct node *node, struct volume *volume)
{
    struct volume_record record;
    int r = volume_load_record(node, volume->id, &record) ?: damage_require_none(node, &record);

    return r == 0 && (!volume->store || atomic_load(&volume->failed)) ? -EREMOTEIO : r;
}

void volume_resume(struct node *node, const char *id)
{
    struct problem ignored = {0};
    const struct change unhurried = {id, .deadline_ms = LATCH_FOREVER, .problem = &ignored};
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct volume *volume = NULL;

    if (object_lock_acquire(&lock, node, id, &unhurried) == 0 &&
        volume_acquire(node, id, &volume) == 0)
        volume_release(node, volume);
}
