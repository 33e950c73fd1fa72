/* Whether this catalog is the one that has been steering the nodes. An older copy lacks objects
 * that exist, so it would report them as gone, and hand out their generations and device IDs again.
 * A node verifies the catalog by showing a history that is not ahead of it. */
#pragma once

#include "common/sql/sql.h"

enum freshness {
    FRESHNESS_CURRENT,
    /* Since the catalog was opened, no node has verified it, or not every node that answers has.
     * Or a node awaits its adoption, and may have what the catalog lacks. */
    FRESHNESS_UNVERIFIED,
    FRESHNESS_FOREIGN,  /* the node belongs to another catalog */
    FRESHNESS_OUTDATED, /* until it has adopted the nodes' state */
};

static inline bool freshness_is_mismatch(int freshness)
{
    return freshness == FRESHNESS_FOREIGN || freshness == FRESHNESS_OUTDATED;
}

/* For a catalog that has just been opened, since any file may have been put in its place. */
int freshness_mark_unverified(struct sql_db *db);

/* Every node then has to be adopted. */
int freshness_mark_outdated(struct sql_db *db);

/* Returns what the catalog has recorded, which is never FRESHNESS_FOREIGN. */
int freshness_read(struct sql_db *db);

/* Whether a node that answers has yet to verify the catalog. */
int freshness_awaits_nodes(struct sql_db *db);

/* How far a node has followed its catalog. */
struct node_history {
    const char *epoch; /* NULL until its first change */
    long long restores, generation;
    int restored; /* from a backup, so it lacks what the catalog has */
};

/* Returns the verdict on a node's history, and records it. `is_alone` says that there is no
 * cluster. */
int freshness_check(struct sql_db *db, const char *node_id, const struct node_history *history,
                    bool is_alone);

/* The same for a transaction that only reads. Returns FRESHNESS_UNVERIFIED if there is a verdict to
 * record. */
int freshness_peek(struct sql_db *db, const char *node_id, const struct node_history *history,
                   bool is_alone);
