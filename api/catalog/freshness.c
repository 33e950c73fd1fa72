#include "api/catalog/freshness.h"

#include "api/catalog/header.h"
#include "api/catalog/nodes.h"

#define AWAITS_NODES "EXISTS (SELECT 1 FROM nodes WHERE reachable AND unchecked_at IS NOT NULL)"

/* The present generation is noted, because later changes must not count when a node's history is
 * compared. They have not been sent, and would let an old copy seem to catch up with the node. */
int freshness_mark_unverified(struct sql_db *db)
{
    return header_mark_unverified(db) ?: nodes_mark_unverified(db);
}

int freshness_mark_outdated(struct sql_db *db)
{
    return header_set_outdated(db, true) ?: nodes_mark_unadopted(db, NULL);
}

int freshness_read(struct sql_db *db)
{
    bool is_outdated, is_unverified;
    int r = sql_select(
        db, SQL_TARGETS(INTO(is_outdated), INTO(is_unverified)),
        "SELECT outdated, unchecked_at IS NOT NULL OR " AWAITS_NODES
        " OR EXISTS (SELECT 1 FROM nodes WHERE unadopted AND address IS NOT NULL) FROM catalog");

    if (r < 0 || is_outdated)
        return r ?: FRESHNESS_OUTDATED;
    return is_unverified ? FRESHNESS_UNVERIFIED : FRESHNESS_CURRENT;
}

int freshness_awaits_nodes(struct sql_db *db)
{
    return catalog_has_row(db, "SELECT 1 WHERE " AWAITS_NODES);
}

struct comparison {
    bool is_known_to_differ, catalog_is_behind, is_recorded;
};

static int compare(struct sql_db *db, const char *node_id, const struct node_history *history,
                   bool is_alone, struct comparison *found)
{
    char epoch[ID_SIZE];
    int r = sql_select(
        db,
        SQL_TARGETS(INTO(epoch), INTO(found->is_known_to_differ), INTO(found->catalog_is_behind),
                    INTO(found->is_recorded)),
        "SELECT epoch, coalesce(unadopted, outdated) OR (outdated AND $4),"
        " restores < $3 OR coalesce("
        "  CASE WHEN n.id IS NULL THEN c.unchecked_at ELSE n.unchecked_at END, generation) < $2,"
        " c.unchecked_at IS NULL AND n.unchecked_at IS NULL"
        " FROM catalog c LEFT JOIN nodes n ON n.id = $1",
        SQL_TEXT(node_id), SQL_INT(history->generation), SQL_INT(history->restores),
        SQL_BOOL(is_alone));

    if (r < 0 || (history->epoch && !text_equals(history->epoch, epoch)))
        return r ?: FRESHNESS_FOREIGN;
    return found->is_known_to_differ || found->catalog_is_behind || history->restored
               ? FRESHNESS_OUTDATED
               : FRESHNESS_CURRENT;
}

int freshness_check(struct sql_db *db, const char *node_id, const struct node_history *history,
                    bool is_alone)
{
    struct comparison found = {0};
    int verdict = compare(db, node_id, history, is_alone, &found);

    if (verdict == FRESHNESS_CURRENT)
        return header_mark_verified(db) ?: nodes_mark_verified(db, node_id);
    if (verdict != FRESHNESS_OUTDATED)
        return verdict;
    /* A node that only waits for its own adoption does not stop changes on the others. */
    if (is_alone || (found.catalog_is_behind && !found.is_known_to_differ))
        return freshness_mark_outdated(db) ?: verdict;
    return nodes_mark_unadopted(db, node_id) ?: verdict;
}

int freshness_peek(struct sql_db *db, const char *node_id, const struct node_history *history,
                   bool is_alone)
{
    struct comparison found = {0};
    int verdict = compare(db, node_id, history, is_alone, &found);

    return verdict == FRESHNESS_OUTDATED || (verdict == FRESHNESS_CURRENT && !found.is_recorded)
               ? FRESHNESS_UNVERIFIED
               : verdict;
}
