/* The driver for PostgreSQL 14 or newer, whose tables several processes can share.
 *
 * A transaction has them all to itself, as in SQLite. A connection that has broken is made anew by
 * the next sql_begin(), and one that stays silent for 15 s is ended by the server, so that a frozen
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

/* In place of sql_begin(): reads the state of one instant, and keeps nobody waiting. */
int postgres_begin_reading(struct sql_db *db);

/* The rest runs inside a transaction. */

/* Returns 1 if another connection has that `session`, or with 0 if there is any other. */
int postgres_has_session(struct sql_db *db, uint32_t session);

/* Whether a statement has failed for space within the last minute. */
bool postgres_is_full(struct sql_db *db);

enum {
    POSTGRES_HOLDS_MAX = 32
};

/* A hold, numbered from 0, is one connection's until that lets go or ends. Returns 1 if this one
 * has it now. */
int postgres_try_hold(struct sql_db *db, unsigned number);
bool postgres_has_hold(struct sql_db *db, unsigned number);
int postgres_let_go(struct sql_db *db, unsigned number);
