/* The driver for SQLite files. */
#pragma once

#include <sqlite3.h>

#include "common/sql/sql.h"

/* Opens or creates the file (mode 0600, WAL, synchronous=FULL, foreign keys) and brings it up to
 * date in one transaction. A foreign or newer file is refused and left as it is. */
int sqlite_open(const char *path, const struct sql_schema *schema, struct sql_db **db,
                struct error *error);

/* Likewise, for the one process that serves from it. See sqlite_reserve.h. */
int sqlite_open_with_reserve(const char *path, const struct sql_schema *schema, struct sql_db **db,
                             struct error *error);

/* Whether such a database has begun to use up its reserve, which then has to be kept for urgent
 * changes. Any thread may ask, at any time. */
bool sqlite_is_full(struct sql_db *db);

/* Opens a file that exists, whatever it holds. `flags` are those of sqlite3_open_v2(). */
int sqlite_open_as_is(const char *path, int flags, struct sql_db **db, struct error *error);

/* As sql_get(), but a failure is not logged, as for a file that may be no database. */
int sqlite_probe(struct sql_db *db, struct sql_row **row, const char *sql, struct error *error);

/* Copies a blob, or gives -EBADMSG unless it has exactly that size. */
int sqlite_copy_blob(struct sql_row *row, int column, void *bytes, size_t count);

sqlite3 *sqlite_handle(struct sql_db *db);
