#include "api/nodes/reports.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/catalog/catalog.h"
#include "api/core/node_shares.h"
#include "api/core/placement.h"
#include "common/macros.h"

static struct sql_value sql_field(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);

    if (json_is_boolean(field))
        return SQL_BOOL(json_is_true(field));
    return json_is_string(field) ? SQL_TEXT(json_string_value(field))
                                 : SQL_INT(json_integer_value(field));
}

#define POOL_COLUMNS                                                                               \
    "cache, block_bytes, total_bytes, free_bytes, max_volume_bytes, is_full, has_reflinks, "       \
    "health, type"
#define POOL_VALUES "$3, $4, $5, $6, $7, $8, $9, $10, coalesce($11, 'files')"

/* A node that cannot reach a shared pool does not know which it is. */
static int record_traits(struct sql_db *db, const char *node_id, const json_t *pool)
{
    const char *name = json_optional_text(pool, "name");

    return sql_run(
        db,
        "INSERT INTO pools (node_id, name, shared_id, zone, " POOL_COLUMNS ")"
        " VALUES ($1, $2, $12, (SELECT zone FROM nodes WHERE id = $1), " POOL_VALUES ")"
        " ON CONFLICT (node_id, name) DO UPDATE SET (" POOL_COLUMNS ") = (" POOL_VALUES "),"
        " shared_id = CASE WHEN pools.type = $11 THEN coalesce($12, pools.shared_id) "
        "ELSE $12 END, trouble = NULL WHERE $10 <> 'missing'",
        SQL_TEXT(node_id), SQL_TEXT(name), sql_field(pool, "cache"), sql_field(pool, "block_bytes"),
        sql_field(pool, "total_bytes"), sql_field(pool, "free_bytes"),
        sql_field(pool, "max_volume_bytes"), sql_field(pool, "full"), sql_field(pool, "reflinks"),
        sql_field(pool, "health"), SQL_TEXT(json_optional_text(pool, "type")),
        SQL_TEXT(json_optional_text(pool, "shared_id")));
}

/* A pool that is missing keeps the traits that it was last seen with. */
static int record_pool(struct sql_db *db, const char *node_id, const json_t *pool)
{
    const char *name = json_optional_text(pool, "name");
    int r = record_traits(db, node_id, pool);

    if (r == 0 && strcmp(json_optional_text(pool, "health"), "missing") == 0)
        r = sql_run(db,
                    "UPDATE pools SET health = 'missing', trouble = $3, total_bytes = 0,"
                    " free_bytes = 0, is_full = FALSE WHERE node_id = $1 AND name = $2",
                    SQL_TEXT(node_id), SQL_TEXT(name),
                    SQL_TEXT(json_optional_text(pool, "trouble")));
    return r ?: placement_rank(db, node_id, name);
}

static int record_pools(struct sql_db *db, const struct node_status *status)
{
    char names[NODE_POOLS_MAX * (NODE_TEXT_MAX_BYTES + 1) + 2] = " ";
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(status->pools); i++) {
        const json_t *pool = json_array_get(status->pools, i);
        size_t used = strlen(names);

        snprintf(names + used, sizeof(names) - used, "%s ", (char *)sql_field(pool, "name").bytes);
        r = record_pool(db, status->id, pool);
    }
    return r
               ?: sql_run(
                      db,
                      "DELETE FROM pools WHERE node_id = $1 AND $2 NOT LIKE '% ' || name || ' %'",
                      SQL_TEXT(status->id), SQL_TEXT(names));
}

/* A restored node has forgotten which volumes had failed, until their messages have told it. */
static int record_ailing_volumes(struct sql_db *db, const struct node_status *status)
{
    int r = sql_run(db,
                    "DELETE FROM ailing_volumes WHERE node_id = $1 AND NOT (health = 'failed' AND"
                    " ((SELECT unadopted FROM nodes WHERE id = $1)"
                    "  OR id IN (SELECT object_id FROM changes WHERE node_id = $1)))",
                    SQL_TEXT(status->id));
    const json_t *health;
    const char *id;

    json_object_foreach (status->ailing_volumes, id, health)
        r = r
                ?: sql_run(db,
                           "INSERT INTO ailing_volumes (id, node_id, health) VALUES ($1, $2, $3)"
                           " ON CONFLICT (id, node_id) DO UPDATE SET health = $3",
                           SQL_TEXT(id), SQL_TEXT(status->id),
                           SQL_TEXT(json_string_value(health) ?: "unknown"));
    return r;
}

static int set_reachable(struct sql_db *db, const char *node_id, bool is_reachable,
                         const char *trouble)
{
    int r = sql_run(db,
                    "UPDATE nodes SET reachable = $2, trouble = $3 WHERE id = $1"
                    " AND (reachable <> $2 OR coalesce(trouble, '') <> coalesce($3, ''))",
                    SQL_TEXT(node_id), SQL_BOOL(is_reachable), SQL_TEXT(trouble));

    return r < 0 || !sql_changes(db) ? r : shares_reconsider_node(db, node_id) ?: 1;
}

int node_record_silence(struct sql_db *db, const char *node_id)
{
    return set_reachable(db, node_id, false, NULL);
}

static int record_contents(struct sql_db *db, const struct node_status *status)
{
    AUTO(free_text) char *rdma = json_dumps(status->rdma, JSON_COMPACT);
    AUTO(free_text) char *nbd = json_dumps(status->nbd, JSON_COMPACT);
    AUTO(free_text) char *nvme = json_dumps(status->nvme, JSON_COMPACT);

    if (!rdma || !nbd || !nvme)
        return -ENOMEM;
    int r = sql_run(
        db, "UPDATE nodes SET rdma = $2, nbd = $3, nvme = $4, is_database_full = $5 WHERE id = $1",
        SQL_TEXT(status->id), SQL_TEXT(rdma), SQL_TEXT(nbd), SQL_TEXT(nvme),
        SQL_BOOL(json_is_true(json_object_get(status->report, "database_full"))));
    r = r ?: record_pools(db, status);
    return r ?: record_ailing_volumes(db, status);
}

int node_record(struct sql_db *db, const struct node_status *status, const char *trouble)
{
    int r = sql_run(db,
                    "INSERT INTO nodes (id, version, protocol, pin, unadopted)"
                    " VALUES ($1, $2, $3, $4, (SELECT outdated FROM catalog)) ON CONFLICT (id)"
                    " DO UPDATE SET version = $2, protocol = $3, pin = coalesce(nodes.pin, $4)",
                    SQL_TEXT(status->id), SQL_TEXT(status->version), SQL_INT(status->protocol),
                    SQL_TEXT(status->pin))
                ?: set_reachable(db, status->id, !trouble, trouble);

    return r < 0 || !status->protocol ? MIN(r, 0) : record_contents(db, status);
}

#define STAND_INS                                                                                  \
    "(SELECT id FROM nodes n WHERE id <> $1 AND NOT EXISTS (SELECT 1 FROM volumes WHERE node_id "  \
    "= n.id))"

/* What was meant for an empty node that once had the socket would stay unconfirmed for ever. */
int node_record_local(struct sql_db *db, const struct node_status *status)
{
    static const char *const forget_stand_ins[] = {
        "DELETE FROM holders WHERE node_id IN " STAND_INS,
        "DELETE FROM changes WHERE node_id IN " STAND_INS,
        NULL,
    };
    int r = sql_run(
        db, "UPDATE nodes SET reachable = FALSE WHERE reachable AND id <> $1 AND address IS NULL",
        SQL_TEXT(status->id ?: ""));

    if (r < 0 || !status->id)
        return r;
    return sql_run_each(db, forget_stand_ins, SQL_TEXT(status->id))
               ?: node_record(db, status, NULL);
}
