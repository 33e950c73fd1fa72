/* The driver for PostgreSQL 14 or newer, whose tables several processes can share.
 *
 * Transactions that write run one at a time, as in SQLite. The next sql_begin() makes a broken
 * connection anew. A writer that stays silent for 15 s is ended by the server, so that a frozen
 * process holds up nobody for longer. */
#pragma once

#include "common/sql/sql.h"

bool postgres_is_uri(const char *text);

/* The message never quotes the URI, which may hold a password. */
int postgres_check_uri(const char *uri, struct error *error);

/* Brings the connection's current schema up to date in one transaction. A foreign or newer one is
 * refused and left as it is. Texts sort by their bytes. The arguments must outlive the result. */
int postgres_open(const char *uri, const struct sql_schema *schema, struct sql_db **db,
                  struct error *error);

/* A read-only connection, which connects at its first sql_begin(). */
int postgres_open_reader(const char *uri, const struct sql_schema *schema, struct sql_db **db,
                         struct error *error);

/* False once the connection is known to have broken. */
bool postgres_is_connected(struct sql_db *db);

/* The next transaction connects anew. */
void postgres_disconnect(struct sql_db *db);

/* Whether a statement has failed for space within the last minute. Any thread may ask. */
bool postgres_is_full(struct sql_db *db);

/* The rest runs inside a transaction. */

/* Returns 1 if another writer has that `session`, or with 0 if there is any other writer. */
int postgres_has_session(struct sql_db *db, uint32_t session);

enum {
    POSTGRES_LOCKS_MAX = 32
};

/* An advisory lock, numbered from 0, stays with a connection until that unlocks it or ends. Returns
 * 1 if this connection has the lock now. */
int postgres_try_lock(struct sql_db *db, unsigned number);
bool postgres_has_lock(struct sql_db *db, unsigned number);
int postgres_unlock(struct sql_db *db, unsigned number);
