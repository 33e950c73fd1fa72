/* A backup is a copy of the catalog under another application ID, with one more table:
 *
 *     backup (format, created_at, node)
 *
 * `node` is the storage node's own part, as JSON. `user_version` stays the catalog's. */
#pragma once

#include "common/sqlite.h"

/* Turns a private copy of the catalog into a backup. */
int backup_file_seal(sqlite3 *copy, const char *node);

/* Opens it for reading, and refuses one that is damaged, newer or something else. Close `*db` even
 * after a failure. */
int backup_file_open(const char *path, sqlite3 **db, struct error *error);
