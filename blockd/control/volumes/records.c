#include "blockd/control/volumes/records.h"

#include "blockd/control/state/pool_space.h"
#include "blockd/control/state/qos_settings.h"
#include "blockd/control/state/schema.h"
#include "common/index.h"
#include "quota/qos_json.h"

int volume_load_record(struct node *node, const char *id, struct volume_record *record)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        node->db, &row,
        "SELECT pool, size_bytes, thick, block_bytes, revision, is_unpublished, has_failed,"
        " is_damaged, is_lost, is_unmeasured, " VOLUME_TENANT " FROM volumes v WHERE id = $1",
        SQL_TEXT(id));

    if (r < 0)
        return r;
    *record = (struct volume_record){
        .shape = {id, sql_int(row, 1), sql_bool(row, 2)},
        .pool = pools_find(node, sql_text(row, 0)),
        .block_bytes = sql_int(row, 3),
        .revision = sql_int(row, 4),
        .has_uncommitted_copy = sql_bool(row, 5),
        .has_failed = sql_bool(row, 6),
        .is_damaged = sql_bool(row, 7),
        .is_lost = sql_bool(row, 8),
        .is_size_unverified = sql_bool(row, 9),
    };
    sql_copy_text(row, 10, record->tenant_id, ID_SIZE);
    return 0;
}

int volume_store_record(struct node *node, const struct change *change,
                        const struct volume_record *record, const struct qos_spec *settings)
{
    char qos[QOS_TEXT_SIZE];
    int r = qos_format(qos, qos_to_json(&settings->own));
    NODE_LOCKED(node);
    struct volume *volume = index_find(&node->volumes, change->id);

    if (r == 0)
        r = change_commit_locked(
            node, change,
            "INSERT INTO volumes (id, pool, size_bytes, block_bytes, qos, policy, thick, revision,"
            " is_unpublished, is_damaged, has_failed, is_unmeasured)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)"
            " ON CONFLICT (id) DO UPDATE SET pool = $2, size_bytes = $3, qos = $5, policy = $6,"
            " revision = $8, is_unpublished = $9, is_damaged = $10, is_lost = 0,"
            " is_unmeasured = $12",
            SQL_TEXT(change->id), SQL_TEXT(record->pool->name), SQL_INT(record->shape.size_bytes),
            SQL_INT(record->block_bytes), SQL_TEXT(qos), SQL_TEXT(settings->policy_id),
            SQL_INT(record->shape.thick), SQL_INT(record->revision),
            SQL_INT(record->has_uncommitted_copy), SQL_INT(record->is_damaged),
            SQL_INT(record->has_failed), SQL_INT(record->is_size_unverified));
    if (r == 0 && volume && volume->size_bytes != record->shape.size_bytes) {
        volume->size_bytes = record->shape.size_bytes;
        list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
            session_announce_growth(attachment);
    }
    return r < 0 ? r : volume_apply_qos_locked(node, change->id);
}

int volume_require_detached(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    return change_require_unused_locked(node, change,
                                        "SELECT 1 FROM attachments WHERE volume = $1");
}

int volume_commit_copy(struct node *node, struct volume_record *record)
{
    int r = record->has_uncommitted_copy
                ? record->pool->ops->commit_copy(record->pool, record->shape.id) ?: 1
                : 0;

    if (r <= 0)
        return r;
    record->has_uncommitted_copy = false;
    NODE_LOCKED(node);
    return sql_run(node->db, "UPDATE volumes SET is_unpublished = 0 WHERE id = $1",
                   SQL_TEXT(record->shape.id));
}

static int find_uncommitted(struct node *node, const char *pool, char id[ID_SIZE])
{
    return node_find_id(node, id, "SELECT id FROM volumes WHERE is_unpublished AND pool = $1",
                        SQL_TEXT(pool));
}

int volumes_commit_copies(struct node *node, const char *pool)
{
    struct volume_record record;
    char id[ID_SIZE];
    int r;

    while ((r = find_uncommitted(node, pool, id)) == 0) {
        r = volume_load_record(node, id, &record) ?: volume_commit_copy(node, &record);
        if (r < 0)
            return r;
    }
    return r == -ENOENT ? 0 : r;
}
