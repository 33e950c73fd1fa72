/* Creating and deleting volumes, and opening them for their attachments. */
#include <inttypes.h>
#include <stdio.h>

#include "blockd/control/node.h"
#include "common/index.h"
#include "common/log.h"
#include "quota/qos_json.h"

struct volume_record {
    struct pool *pool; /* a node does not start without the pools of its volumes */
    uint64_t size_bytes;
    uint32_t block_bytes;
};

static int load_record(struct node *node, const char *id, struct volume_record *record)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r =
        sql_get(node->db, &row, "SELECT pool, size_bytes, block_bytes FROM volumes WHERE id = $1",
                SQL_TEXT(id));

    if (r < 0)
        return r;
    record->pool = node_find_pool(node, sql_text(row, 0));
    record->size_bytes = sqlite3_column_int64(row, 1);
    record->block_bytes = sqlite3_column_int64(row, 2);
    return 0;
}

/* The file comes first. If a crash leaves it without a record, the change is still unconfirmed, and
 * the catalog either repeats it or sends a tombstone. */
static int create_file(const struct change *change, struct pool *pool, uint64_t size_bytes)
{
    int r = pool->ops->create(pool, change->id, size_bytes);

    if (r == -EFBIG || r == -EINVAL)
        return problem_set(change->problem, 422, "size_unsupported",
                           "The pool's filesystem cannot hold a file of %" PRIu64 " bytes.",
                           size_bytes);
    return r;
}

static int store_record(struct node *node, const struct change *change, const struct pool *pool,
                        const struct volume_spec *spec)
{
    char qos[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&spec->qos.own));
    NODE_LOCKED(node);

    if (r == 0)
        r = change_commit(node, change,
                          "INSERT INTO volumes (id, pool, size_bytes, block_bytes, qos, policy)"
                          " VALUES ($1, $2, $3, $4, $5, $6)"
                          " ON CONFLICT (id) DO UPDATE SET qos = $5, policy = $6",
                          SQL_TEXT(change->id), SQL_TEXT(pool->name), SQL_INT(spec->size_bytes),
                          SQL_INT(pool->block_bytes), SQL_TEXT(qos), SQL_TEXT(spec->qos.policy_id));
    return r < 0 ? r : volume_apply_qos(node, change->id);
}

int volume_put(struct node *node, const struct change *change, const struct volume_spec *spec)
{
    struct pool *pool = node_find_pool(node, spec->pool);
    struct volume_record record;

    if (!pool)
        return problem_set(change->problem, 404, "not_found", "This node has no pool '%s'.",
                           spec->pool);
    int r = load_record(node, change->id, &record);
    if (r == -ENOENT)
        r = create_file(change, pool, spec->size_bytes);
    else if (r == 0 && (record.pool != pool || record.size_bytes != spec->size_bytes))
        r = change_conflict(change);
    return r < 0 ? r : store_record(node, change, pool, spec);
}

static int require_detached(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    return change_require_unused(node, change, "SELECT 1 FROM attachments WHERE volume = $1");
}

/* Without a record, any pool may hold the file of a creation that was cut short. */
static int destroy_data(struct node *node, const char *id)
{
    struct volume_record record;
    int r = load_record(node, id, &record);

    if (r != -ENOENT)
        return r < 0 ? r : record.pool->ops->destroy(record.pool, id);
    r = 0;
    for (size_t i = 0; r == 0 && i < node->pool_count; i++)
        r = node->pools[i]->ops->destroy(node->pools[i], id);
    return r;
}

int volume_delete(struct node *node, const struct change *change)
{
    int r = require_detached(node, change);

    if (r == 0)
        r = destroy_data(node, change->id);
    if (r < 0)
        return r;
    NODE_LOCKED(node);
    return change_commit(node, change, "DELETE FROM volumes WHERE id = $1", SQL_TEXT(change->id));
}

/* A volume that may have lost writes is remembered even without users, so that it stays failed. One
 * that only could not be opened is tried afresh next time. */
void volume_release(struct node *node, struct volume *volume)
{
    struct store *store = NULL;

    node_lock(node);
    if (--volume->users == 0) {
        volume_leave_scheduler(node, volume);
        store = volume->store;
        volume->lost_writes |= store && atomic_load(&volume->failed);
        volume->store = NULL;
        if (!volume->lost_writes) {
            index_remove(&node->volumes, volume);
            free(volume);
        }
    }
    node_unlock(&node);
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

static void leave_scheduler(const void *entry, VISIT visit, void *node)
{
    if (visit == postorder || visit == leaf)
        volume_leave_scheduler(node, *(struct volume *const *)entry);
}

void volumes_free_all(struct node *node)
{
    twalk_r(node->volumes, leave_scheduler, node);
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

static void open_store(struct volume *volume, struct pool *pool, uint64_t deadline_ms)
{
    int r = pool->ops->open(pool, volume->id, volume->size_bytes, volume->block_bytes, deadline_ms,
                            &volume->store);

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

    if (load_record(node, volume->id, &record) < 0)
        return true;
    int r = record.pool->ops->open(record.pool, volume->id, volume->size_bytes, volume->block_bytes,
                                   0, &store);
    if (r == 0)
        store->close(store);
    return r < 0 && r != -ENOENT && r != -ENODATA;
}

int volume_acquire(struct node *node, const char *id, uint64_t deadline_ms, struct volume **out)
{
    struct volume *volume = use_if_known(node, id);
    struct volume_record record;

    if (volume) {
        *out = volume;
        return 0;
    }
    int r = load_record(node, id, &record);
    if (r < 0)
        return r;
    volume = malloc(sizeof(*volume));
    if (!volume)
        return -ENOMEM;
    *volume = (struct volume){.size_bytes = record.size_bytes,
                              .block_bytes = record.block_bytes,
                              .write_back = record.pool->write_back,
                              .pool_index = node_find_pool_index(node, record.pool->name),
                              .users = 1};
    list_init(&volume->attachments);
    snprintf(volume->id, sizeof(volume->id), "%s", id);

    open_store(volume, record.pool, deadline_ms);
    node_lock(node);
    r = index_add(&node->volumes, volume);
    node_unlock(&node);
    if (r < 0) {
        volume_free(volume);
        return r;
    }
    *out = volume;
    return 0;
}
