/* Whether this catalog is the one that has been steering the node. An older copy lacks objects that
 * exist, so it would call them gone and hand out their generations and device IDs again. All of
 * this runs inside a transaction. */
#pragma once

#include "common/sqlite.h"

enum lineage {
    LINEAGE_CURRENT,
    LINEAGE_UNCHECKED, /* no node has vouched for it since it was opened */
    LINEAGE_FOREIGN,   /* this node belongs to another catalog */
    LINEAGE_OUTDATED,  /* for good: the node has seen changes that it lacks */
};

/* Call this on opening the catalog, since any file may have been put in its place. */
int lineage_doubt(sqlite3 *db);

/* Returns what the catalog has recorded, which is never LINEAGE_FOREIGN. */
int lineage_read(sqlite3 *db);

/* Returns the verdict on a node's status, and records it. `epoch` is NULL for an unused node. */
int lineage_check(sqlite3 *db, const char *epoch, uint64_t generation);
