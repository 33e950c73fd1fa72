#include "blockd/control/state/pools.h"

#include <stdio.h>
#include <string.h>

#include "blockd/control/node.h"
#include "blockd/control/state/change.h"
#include "blockd/control/state/pool_space.h"
#include "blockd/store/copier.h"
#include "blockd/store/missing_pool.h"
#include "common/index.h"
#include "common/log.h"

enum {
    /* pool_abandon() waits this long for a blank pool to open, so that the pool is usable when the
     * request is answered. */
    REOPEN_TIMEOUT_MS = 3000,
    REOPEN_POLL_MS = 20,
};

struct pool_slot *pools_find_slot(struct node *node, const char *name)
{
    for (size_t i = 0; i < node->pool_count; i++) {
        if (strcmp(node->pools[i].name, name) == 0)
            return &node->pools[i];
    }
    return NULL;
}

struct pool *pools_find(struct node *node, const char *name)
{
    struct pool_slot *slot = pools_find_slot(node, name);

    return slot ? slot->pool : NULL;
}

struct qos_pool *pool_scheduler(const struct pool_slot *slot)
{
    return &slot->node->throttle.pools[slot - slot->node->pools];
}

int pool_holds_volumes_locked(struct node *node, const char *name)
{
    uint64_t found;
    int r = sql_get_count(node->db, &found, "SELECT 1 FROM volumes WHERE pool = $1 AND NOT is_lost",
                          SQL_TEXT(name));

    return r == -ENOENT ? 0 : r ?: 1;
}

static int add_slot_locked(struct node *node, const char *name, const struct pool_config *config)
{
    struct pool_slot *slot = &node->pools[node->pool_count];
    int holds_volumes = pool_holds_volumes_locked(node, name);

    if (holds_volumes < 0)
        return holds_volumes;
    node->pool_count++;
    *slot = (struct pool_slot){node, .config = config, .pool = &slot->placeholder,
                               .may_be_new = !holds_volumes && !node->lacks_records};
    snprintf(slot->name, sizeof(slot->name), "%s", name);
    slot->placeholder = missing_pool(slot->name, config);
    latch_init(&slot->started);
    latch_init(&slot->ended);
    if (config)
        error_format(&slot->open_error, "pool %s does not answer", name);
    else
        error_format(&slot->open_error,
                     "pool %s holds volumes, but is not configured; name it with "
                     "--pool or in the config file",
                     name);
    if (!config && holds_volumes)
        log_error("%s", slot->open_error.text);
    return space_guard_new(pool_list_volumes, slot, &slot->guard);
}

static int add_unconfigured_locked(struct node *node, struct error *error)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row, "SELECT DISTINCT pool FROM volumes");

    while (r >= 0 && (r = sql_next(row)) > 0) {
        const char *name = sql_text(row, 0);

        if (pools_find_slot(node, name))
            continue;
        if (node->pool_count == MAX_POOLS)
            return error_set(error, -E2BIG,
                             "pool %s holds volumes, and a node has at most %d pools; name it "
                             "with --pool or in the config file, in place of an empty one",
                             name, MAX_POOLS);
        r = add_slot_locked(node, name, NULL);
    }
    return r;
}

int pools_init(struct node *node, struct error *error)
{
    const struct options *options = node->options;
    struct node_history history;
    int r = change_read_history(node, &history);
    NODE_LOCKED(node);

    error_format(error, "cannot read the node's volumes from %s/node.db", options->state_directory);
    /* The second case is an adoption that began but was refused, and so has sent no records. */
    node->lacks_records = r == 0 && (history.restored || (history.restores && !history.generation));
    for (size_t i = 0; r == 0 && i < options->pool_count; i++)
        r = add_slot_locked(node, options->pools[i].name, &options->pools[i]);
    return r ?: add_unconfigured_locked(node, error);
}

void pools_close(struct node *node)
{
    for (size_t i = 0; i < node->pool_count; i++)
        copier_stop(node->pools[i].pool->copier);
    for (size_t i = 0; i < node->pool_count; i++) {
        struct pool *pool = node->pools[i].pool;

        if (!pool_is_missing(&node->pools[i]))
            pool->ops->close(pool);
        space_guard_free(node->pools[i].guard);
    }
}

static void fail_if_in_pool(void *object, void *slot)
{
    struct volume *volume = object;

    if (volume->slot == slot)
        atomic_store(&volume->failed, true);
}

/* The volumes' stored messages are marked as lost too. A catalog that is restored before it has
 * sent `lost` for each volume then still learns of the loss. */
static int give_up_volumes(struct node *node, struct pool_slot *slot)
{
    static const char *const steps[] = {
        ("UPDATE changes SET message = json_set(message, '$.lost', json('true'))"
         " WHERE id IN (SELECT id FROM volumes WHERE pool = $1)"),
        "UPDATE volumes SET " VOLUME_IS_LOST " WHERE pool = $1",
        NULL,
    };
    NODE_LOCKED(node);
    int r = sql_begin(node->db)
                ?: sql_end(node->db, sql_run_each(node->db, steps, SQL_TEXT(slot->name)));

    if (r < 0)
        return r;
    log_warning("gave up pool %s, with all its volumes and snapshots", slot->name);
    index_for_each(&node->volumes, fail_if_in_pool, slot);
    return 0;
}

int pool_abandon(struct node *node, const char *name)
{
    struct pool_slot *slot = pools_find_slot(node, name);
    int r = slot && !pool_works(slot->pool) ? give_up_volumes(node, slot) ?: 1 : 0;

    if (r <= 0)
        return r;
    atomic_store(&slot->may_be_new, true);
    /* Wait for two attempts, because one may have begun before the flag was set. */
    unsigned enough = atomic_load(&slot->attempts) + 2;
    uint64_t until_ms = monotonic_ms() + REOPEN_TIMEOUT_MS;
    while (slot->config && pool_is_missing(slot) && atomic_load(&slot->attempts) < enough &&
           monotonic_ms() < until_ms)
        latch_wait(&node->stopping, monotonic_ms() + REOPEN_POLL_MS);
    return 0;
}
