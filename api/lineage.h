/* Whether this catalog is the one that has been steering the node. An older copy lacks objects that
 * exist, so it would call them gone and hand out their generations and device IDs again. All of
 * this runs inside a transaction. */
#pragma once

#include "common/sqlite.h"

enum lineage {
    LINEAGE_CURRENT,
    LINEAGE_UNCHECKED, /* no node has vouched for it since it was opened */
    LINEAGE_FOREIGN,   /* this node belongs to another catalog */
    LINEAGE_OUTDATED,  /* until it has adopted the node's state; see adoption.h */
};

/* Call this on opening the catalog, since any file may have been put in its place. */
int lineage_doubt(sqlite3 *db);

/* Returns what the catalog has recorded, which is never LINEAGE_FOREIGN. */
int lineage_read(sqlite3 *db);

/* How far a node has followed its catalog. */
struct node_history {
    const char *epoch; /* NULL until its first change */
    long long restores, generation;
    int restored; /* from a backup, so it lacks what the catalog has */
};

/* Returns the verdict on a node's history, and records it. */
int lineage_check(sqlite3 *db, const struct node_history *history);
