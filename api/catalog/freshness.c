#include "api/catalog/freshness.h"

#include <string.h>

#include "common/macros.h"

/* Nothing is sent to a node before its check, so changes recorded until then must not count towards
 * it: they would let an old copy catch up with the node. */
int lineage_doubt(struct sql_db *db)
{
    return sql_run_each(db,
                        LIST("UPDATE catalog SET unchecked_at = coalesce(unchecked_at, generation)",
                             "UPDATE nodes SET unchecked_at = (SELECT generation FROM catalog)"
                             " WHERE unchecked_at IS NULL"));
}

int lineage_condemn(struct sql_db *db)
{
    return sql_run_each(db, LIST("UPDATE catalog SET outdated = TRUE WHERE NOT outdated",
                                 "UPDATE nodes SET unadopted = TRUE WHERE state <> 'retired'"));
}

int lineage_read(struct sql_db *db)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        db, &row,
        "SELECT outdated, unchecked_at IS NOT NULL OR " LINEAGE_AWAITS_NODES
        " OR EXISTS (SELECT 1 FROM nodes WHERE unadopted AND address IS NOT NULL) FROM catalog");

    if (r < 0)
        return r;
    if (sql_bool(row, 0))
        return LINEAGE_OUTDATED;
    return sql_bool(row, 1) ? LINEAGE_UNCHECKED : LINEAGE_CURRENT;
}

struct comparison {
    bool is_foreign, is_known_to_differ, is_behind;
};

static int compare(struct sql_db *db, const char *node_id, const struct node_history *history,
                   bool is_alone, struct comparison *comparison)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        db, &row,
        "SELECT epoch, coalesce(unadopted, outdated) OR (outdated AND $4), restores < $3 OR "
        "coalesce("
        " CASE WHEN n.id IS NULL THEN c.unchecked_at ELSE n.unchecked_at END, generation) < $2"
        " FROM catalog c LEFT JOIN nodes n ON n.id = $1",
        SQL_TEXT(node_id), SQL_INT(history->generation), SQL_INT(history->restores),
        SQL_BOOL(is_alone));

    if (r == 0)
        *comparison =
            (struct comparison){history->epoch && strcmp(history->epoch, sql_text(row, 0)) != 0,
                                sql_bool(row, 1), sql_bool(row, 2)};
    return r;
}

int lineage_check(struct sql_db *db, const char *node_id, const struct node_history *history,
                  bool is_alone)
{
    static const char *const vouch[] = {
        "UPDATE catalog SET unchecked_at = NULL WHERE unchecked_at IS NOT NULL",
        "UPDATE nodes SET unchecked_at = NULL WHERE id = $1 AND unchecked_at IS NOT NULL",
        NULL,
    };
    struct comparison found = {0};
    int r = compare(db, node_id, history, is_alone, &found);

    if (r < 0 || found.is_foreign)
        return r ?: LINEAGE_FOREIGN;
    if (!found.is_known_to_differ && !found.is_behind && !history->restored)
        return sql_run_each(db, vouch, SQL_TEXT(node_id)) ?: LINEAGE_CURRENT;
    /* A node that only waits for its own adoption leaves the others their changes. */
    if (is_alone || (found.is_behind && !found.is_known_to_differ))
        return lineage_condemn(db) ?: LINEAGE_OUTDATED;
    return sql_run(db, "UPDATE nodes SET unadopted = TRUE WHERE id = $1 AND NOT unadopted",
                   SQL_TEXT(node_id))
               ?: LINEAGE_OUTDATED;
}
