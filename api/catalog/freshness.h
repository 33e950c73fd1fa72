/* Whether this catalog is the one that has been steering the nodes. An older copy lacks objects
 * that exist, so it would call them gone and hand out their generations and device IDs again. All
 * of this runs inside a transaction. */
#pragma once

#include "common/sql/sql.h"

enum lineage {
    LINEAGE_CURRENT,
    LINEAGE_UNCHECKED, /* since it was opened, no node has vouched for it, or not all that answer;
                          or one awaits its adoption, and may have what the catalog lacks */
    LINEAGE_FOREIGN,   /* this node belongs to another catalog */
    LINEAGE_OUTDATED,  /* until it has adopted the node's state; see adoption.h */
};

/* Call this on opening the catalog, since any file may have been put in its place. */
int lineage_doubt(struct sql_db *db);

/* SQL for whether a node that answers has yet to vouch. */
#define LINEAGE_AWAITS_NODES                                                                       \
    "EXISTS (SELECT 1 FROM nodes WHERE reachable AND unchecked_at IS NOT NULL)"

/* Makes it outdated, with every node to be adopted. */
int lineage_condemn(struct sql_db *db);

/* Returns what the catalog has recorded, which is never LINEAGE_FOREIGN. */
int lineage_read(struct sql_db *db);

/* How far a node has followed its catalog. */
struct node_history {
    const char *epoch; /* NULL until its first change */
    long long restores, generation;
    int restored; /* from a backup, so it lacks what the catalog has */
};

/* Returns the verdict on a node's history, and records it. */
int lineage_check(struct sql_db *db, const char *node_id, const struct node_history *history,
                  bool is_alone);
