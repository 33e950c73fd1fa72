#include "api/lineage.h"

#include <string.h>

#include "common/macros.h"

/* Nothing is sent before the check, so changes recorded until then must not count towards it: they
 * would let an old copy catch up with the node. */
int lineage_doubt(sqlite3 *db)
{
    return sql_run(db, "UPDATE catalog SET unchecked_at = coalesce(unchecked_at, generation)");
}

int lineage_read(sqlite3 *db)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row, "SELECT outdated, unchecked_at IS NOT NULL FROM catalog");

    if (r < 0)
        return r;
    if (sqlite3_column_int(row, 0))
        return LINEAGE_OUTDATED;
    return sqlite3_column_int(row, 1) ? LINEAGE_UNCHECKED : LINEAGE_CURRENT;
}

static int compare(sqlite3 *db, const struct node_history *history)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT epoch, outdated OR coalesce(unchecked_at, generation) < $1"
                    " OR restores < $2 FROM catalog",
                    SQL_INT(history->generation), SQL_INT(history->restores));

    if (r < 0)
        return r;
    if (history->epoch && strcmp(history->epoch, sql_text(row, 0)) != 0)
        return LINEAGE_FOREIGN;
    return sqlite3_column_int(row, 1) || history->restored ? LINEAGE_OUTDATED : LINEAGE_CURRENT;
}

int lineage_check(sqlite3 *db, const struct node_history *history)
{
    int r = 0, verdict = compare(db, history);

    if (verdict == LINEAGE_OUTDATED)
        r = sql_run(db, "UPDATE catalog SET outdated = TRUE WHERE NOT outdated");
    else if (verdict == LINEAGE_CURRENT)
        r = sql_run(db, "UPDATE catalog SET unchecked_at = NULL WHERE unchecked_at IS NOT NULL");
    return r < 0 ? r : verdict;
}
