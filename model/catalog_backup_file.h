/* A backup is a copy of the catalog under another application ID, with two more tables:
 *
 *     backup (format, created_at, cluster_key)
 *     backup_nodes (id, name, part)
 *
 * `part` is a storage node's own, as JSON. `user_version` stays the catalog's. */
#pragma once

#include "common/sql/sql.h"

/* Turns a private copy of the catalog into a backup without nodes. The key may be NULL. */
int backup_file_seal(struct sql_db *copy, const char *cluster_key);

/* Opens it for reading, and refuses one that is damaged, newer or something else. Close `*db` even
 * after a failure. */
int backup_file_open(const char *path, struct sql_db **db, struct error *error);
