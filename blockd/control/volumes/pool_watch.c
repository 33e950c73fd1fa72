#include "blockd/control/volumes/pool_watch.h"

#include <string.h>

#include "blockd/control/state/pool_history.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/volumes/damage.h"
#include "blockd/control/volumes/open.h"
#include "blockd/store/guard/guard.h"
#include "blockd/store/measure.h"
#include "common/log.h"

enum {
    RETRY_MS = 500,
    START_TIMEOUT_MS = 10000, /* without progress */
    LONGEST_START_MS = 60000,
    STOP_TIMEOUT_MS = 5000,
    PROBE_MS = 2000,
    /* A scan for damage runs for SCAN_MS at a time, and then pauses so that it takes about 1% of
     * the time. */
    SCAN_MS = 20,
    SCAN_PAUSE_FACTOR = 100,
    LONGEST_SCAN_PAUSE_MS = 30000,
};

/* Call this before each call to the pool: it notes the time, so that a call that hangs shows as a
 * stall. Returns false once the node is stopping. */
static bool sleep_between_calls(struct pool_slot *slot, uint64_t ms)
{
    slot->call_began_ms = 0;
    bool goes_on = !latch_wait(&slot->node->stopping, monotonic_ms() + ms);
    slot->call_began_ms = goes_on ? monotonic_ms() : 0;
    return goes_on;
}

/* Advances `id` to the next volume of the pool that the statement selects. */
static bool find_next(struct pool_slot *slot, const char *sql, char id[ID_SIZE])
{
    return node_find_id(slot->node, id, sql, SQL_TEXT(slot->name), SQL_TEXT(id)) == 0;
}

/* A pool's marker does not say which pool it belongs to. It may have been left beneath the mount
 * point, or be on another pool's disk. So a pool that has none of its recorded volumes is refused
 * if its filesystem is not mounted, if it has been made anew, or if it holds other volumes. */
static bool is_wrong_pool(struct pool_slot *slot, struct pool *pool, bool lacks_mount)
{
    static const char sql[] = "SELECT id FROM volumes WHERE pool = $1 AND id > $2 AND NOT is_lost"
                              " AND NOT is_damaged ORDER BY id LIMIT 1";
    struct pool_entry first;
    char id[ID_SIZE] = "";

    while (find_next(slot, sql, id)) {
        if (pool->ops->find(pool, id, &(uint64_t){0}) != -ENOENT)
            return false;
    }
    return lacks_mount || (*id && (pool_history_is_replaced(slot, pool) ||
                                   pool->ops->list(pool, "", &first, 1) > 0));
}

static int open_and_verify(struct pool_slot *slot, struct pool **opened, struct error *error)
{
    const struct pool_config *config = slot->config;
    bool lacks_mount = pool_history_lacks_mount(slot);
    const struct pool_context context = {slot->node->id, slot->may_be_new && !lacks_mount,
                                         pool_scheduler(slot)};
    int r = config->type->open(config, &context, opened, error);
    struct pool *pool = *opened;

    if (r == -EIO)
        pool_history_note_lost_cache(slot);
    if (r < 0)
        return r;
    /* A shared pool may rightly hold only the volumes of other nodes. */
    if (!pool->type->is_shared && is_wrong_pool(slot, pool, lacks_mount)) {
        pool->ops->close(pool);
        return error_set(error, POOL_MISSING,
                         "pool %s in %s: it has none of the pool's volumes; is the right %s?",
                         slot->name, config->location,
                         config->type->needs_mount ? "filesystem mounted" : "disk there");
    }
    /* A crash may have left this volume. A remote pool could keep the node waiting here, so there
     * the next measurement removes it. */
    if (!pool->type->is_remote)
        pool->ops->destroy(pool, MEASURE_VOLUME_ID);
    return 0;
}

static int open_pool(struct pool_slot *slot, struct error *error)
{
    struct pool *pool = NULL;
    int r = open_and_verify(slot, &pool, error);

    if (r < 0)
        return r;
    pool->guard = slot->guard;
    r = pool_history_note_opening(slot, pool);
    if (r < 0)
        error_format(error, "pool %s: cannot write to node.db: %s", slot->name, strerror(-r));
    else if ((r = space_guard_start(slot->guard, pool)) < 0)
        error_format(error, "pool %s: cannot start its threads: %s", slot->name, strerror(-r));
    if (r < 0)
        pool->ops->close(pool);
    else
        slot->pool = pool;
    return r;
}

static bool try_to_open(struct pool_slot *slot)
{
    struct error error = {""};
    int r = open_pool(slot, &error);
    NODE_LOCKED(slot->node);

    if (r < 0 && slot->node->has_volumes && strcmp(error.text, slot->open_error.text) != 0)
        log_error("%s; going on without it", error.text);
    if (r == 0 && slot->open_status)
        log_info("pool %s is there", slot->name);
    slot->open_status = r;
    slot->open_error = error;
    slot->attempts++;
    return r == 0;
}

static void open_attached_volumes(struct pool_slot *slot)
{
    static const char sql[] = "SELECT volume FROM attachments CROSS JOIN volumes v ON v.id = volume"
                              " WHERE pool = $1 AND volume > $2 ORDER BY volume LIMIT 1";
    char id[ID_SIZE] = "";

    while (find_next(slot, sql, id)) {
        if (!sleep_between_calls(slot, 0))
            return;
        volume_resume(slot->node, id);
        slot->progress++;
    }
    slot->has_resumed = true;
}

/* Continues the scan after `id`, and clears `id` at the end of the pool. Returns how long to
 * pause. */
static uint64_t scan_volumes(struct pool_slot *slot, char id[ID_SIZE])
{
    /* Moves are skipped, because a move's copy has no data of its own once it has been renamed to
     * the volume. */
    static const char sql[] = "SELECT id FROM volumes WHERE pool = $1 AND id > $2 AND NOT is_lost"
                              " AND id NOT LIKE 'mov%' ORDER BY id LIMIT 1";
    uint64_t began_ms = monotonic_ms(), spent_ms = 0;

    while (spent_ms < SCAN_MS) {
        if (!find_next(slot, sql, id)) {
            *id = '\0';
            break;
        }
        damage_look_for(slot->node, id);
        spent_ms = monotonic_ms() - began_ms;
    }
    return MIN(spent_ms * SCAN_PAUSE_FACTOR, LONGEST_SCAN_PAUSE_MS);
}

static void monitor_pool(struct pool_slot *slot)
{
    struct pool *pool = slot->pool;
    char id[ID_SIZE] = "";
    uint64_t scan_due_ms = 0;

    do {
        if (pool->ops->probe)
            pool->ops->probe(pool);
        if (monotonic_ms() >= scan_due_ms && pool_works(pool)) {
            uint64_t rest_ms = scan_volumes(slot, id);

            scan_due_ms = monotonic_ms() + rest_ms;
        }
    } while (sleep_between_calls(slot, PROBE_MS));
}

static bool await_pool(struct pool_slot *slot)
{
    while (!try_to_open(slot)) {
        latch_open(&slot->started);
        if (!sleep_between_calls(slot, RETRY_MS))
            return false;
    }
    return true;
}

static void *watch(void *argument)
{
    struct pool_slot *slot = argument;

    pthread_setname_np(pthread_self(), "berth-watcher");
    if (await_pool(slot)) {
        open_attached_volumes(slot);
        latch_open(&slot->started);
        monitor_pool(slot);
        space_guard_stop(slot->guard);
    }
    latch_open(&slot->ended);
    return NULL;
}

/* Clients that connect before their volumes are open would get errors. */
static void await_start(struct node *node)
{
    unsigned seen[MAX_POOLS] = {0};
    uint64_t last_ms = node->has_volumes ? monotonic_ms() + LONGEST_START_MS : UINT64_MAX;

    for (bool is_moving = true; is_moving && monotonic_ms() < last_ms;) {
        uint64_t until_ms = monotonic_ms() + START_TIMEOUT_MS;

        is_moving = false;
        for (size_t i = 0; i < node->pool_count; i++) {
            struct pool_slot *slot = &node->pools[i];

            if (!slot->has_watcher || latch_wait(&slot->started, until_ms))
                continue;
            is_moving |= slot->progress != seen[i] || !node->has_volumes;
            seen[i] = slot->progress;
        }
    }
}

/* A pool that fails to open ends the start only if the node has no volumes. Such a node has nothing
 * to keep serving, and is most likely misconfigured. */
static int check_start(struct node *node, struct error *error)
{
    NODE_LOCKED(node);

    for (size_t i = 0; i < node->pool_count; i++) {
        const struct pool_slot *slot = &node->pools[i];

        if (slot->open_status && !node->has_volumes)
            return error_set(error, slot->open_status, "%s", slot->open_error.text);
        if (slot->config && !slot->attempts)
            log_error("%s; going on without it", slot->open_error.text);
    }
    return 0;
}

int pool_watch_start(struct node *node, struct error *error)
{
    uint64_t found;

    node->has_volumes =
        node->lacks_records || sql_get_count(node->db, &found, "SELECT 1 FROM volumes") == 0;
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool_slot *slot = &node->pools[i];
        int r = slot->config ? -pthread_create(&slot->watcher, NULL, watch, slot) : 0;

        if (r < 0)
            return error_set(error, r, "cannot start a thread: %s", strerror(-r));
        slot->has_watcher = slot->config;
    }
    await_start(node);
    return check_start(node, error);
}

bool pool_watch_stop(struct node *node)
{
    uint64_t until_ms = monotonic_ms() + STOP_TIMEOUT_MS;
    bool have_ended = true;

    latch_open(&node->stopping);
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool_slot *slot = &node->pools[i];

        if (!slot->has_watcher)
            continue;
        if (latch_wait(&slot->ended, until_ms)) {
            pthread_join(slot->watcher, NULL);
            continue;
        }
        log_warning("pool %s does not answer, so it is left open", slot->name);
        pthread_detach(slot->watcher);
        have_ended = false;
    }
    return have_ended;
}
