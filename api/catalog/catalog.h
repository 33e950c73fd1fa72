/* The database of what should exist.
 *
 * Transactions that write run one at a time among all instances that share the catalog, which makes
 * it atomic to check a rule and act on it. Transactions that only read run beside them, on a small
 * pool of connections. A thread has at most one transaction, and never calls a node during it.
 *
 * A function in this folder that takes a `struct sql_db` runs inside a transaction. One that loads
 * or finds something returns -ENOENT if there is none, and one that asks a question returns 1 or 0.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/sql/sql.h"

enum {
    CATALOG_READERS = 4
};

struct catalog {
    const char *place;
    bool is_shared; /* it is in PostgreSQL */

    pthread_mutex_t lock; /* held during each transaction that writes */
    struct sql_db *writer;
    _Atomic uint32_t writer_session; /* as of the last freshness_mark_unverified() */
    atomic_bool is_writer_down;      /* its last transaction could not reach the database */

    pthread_mutex_t readers_lock;
    pthread_cond_t reader_returned;
    struct catalog_reader {
        struct sql_db *db;
        bool is_taken;
        uint32_t checked_session, checked_writer_session;
    } readers[CATALOG_READERS];

    atomic_bool is_short;          /* of space, as catalog_is_full() last found */
    _Atomic uint64_t reserve_uses; /* by tenants and hosts since then */
};

#define CATALOG_IS_FULL                                                                            \
    "The catalog's disk is full, and the operator must make room on it. Until then, only "         \
    "reading, detaching, revoking, suspending and deleting can work."

/* `uri` is a path, "sqlite:" and a path, or a URI of PostgreSQL. Gives the path or that URI. */
int catalog_find_place(const char *uri, const char **place, struct error *error);

/* Opens only the tables, which may be empty. */
int catalog_open_tables(const char *place, struct sql_db **db, struct error *error);

/* The place must outlive the catalog. Call catalog_start() in the first transaction. */
int catalog_open(struct catalog *catalog, const char *place, struct error *error);
int catalog_start(struct sql_db *db);

/* Harmless for a zeroed catalog. */
void catalog_close(struct catalog *catalog);

/* Both wait for a connection, and start a transaction on it. */
int catalog_begin_writing(struct catalog *catalog, struct sql_db **db);
int catalog_begin_reading(struct catalog *catalog, struct sql_db **db);

/* For the watchdog: whether a connection for reading is free, or is given back by the deadline,
 * which is on the wall clock. */
bool catalog_await_reader(struct catalog *catalog, const struct timespec *deadline);

/* As sql_end(), and gives the connection back. */
int catalog_end(struct catalog *catalog, struct sql_db *db, int result);

/* Both evaluate the expression `work` in a transaction of its own, whose connection is `db`. */
#define catalog_write(catalog, work) CATALOG_TRANSACT(catalog_begin_writing, catalog, work)
#define catalog_read(catalog, work) CATALOG_TRANSACT(catalog_begin_reading, catalog, work)
#define CATALOG_TRANSACT(begin, catalog, work)                                                     \
    ({                                                                                             \
        struct sql_db *db;                                                                         \
        int begun_ = begin(catalog, &db);                                                          \
        begun_ < 0 ? begun_ : catalog_end(catalog, db, work);                                      \
    })

/* Whether its disk is full. PostgreSQL tells only by failing, so there it means that a write of
 * this instance has failed within the last minute. It needs no transaction. */
bool catalog_is_full(struct catalog *catalog);

/* Whether the catalog is a SQLite file on a full disk, and keeps its reserve for urgent changes. */
static inline bool catalog_lives_on_reserve(struct catalog *catalog)
{
    return !catalog->is_shared && catalog_is_full(catalog);
}

/* The rest runs inside a transaction that writes. */

/* Whether another running instance has that session of the database, or with 0 any session. */
int catalog_has_other_instance(struct catalog *catalog, uint32_t session);

/* Work that only one instance does at a time. An instance loses its roles with its connection. */
enum catalog_role {
    CATALOG_MAINTAINER,
    CATALOG_LEADER,
};

/* Returns 1 if this instance has the role now. */
int catalog_try_role(struct catalog *catalog, enum catalog_role role);
bool catalog_has_role(struct catalog *catalog, enum catalog_role role);
int catalog_leave_role(struct catalog *catalog, enum catalog_role role);
