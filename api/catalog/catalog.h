/* The database of what should exist.
 *
 * Transactions that write run one at a time among all instances that share the catalog, which makes
 * it atomic to check a rule and act on it. Transactions that only read run beside them, on a small
 * pool of connections. Parties take turns at both, by the time that their transactions have taken.
 * A thread has at most one transaction, and never calls a node during it.
 *
 * A function in this folder that takes a `struct sql_db` runs inside a transaction. One that loads
 * or finds something returns -ENOENT if there is none, and one that asks a question returns 1 or 0.
 */
#pragma once

#include <stdatomic.h>

#include "api/catalog/party.h"
#include "common/sql/sql.h"

enum {
    CATALOG_READERS = 4
};

struct catalog {
    const char *place;
    bool is_shared; /* it is in PostgreSQL */

    struct party server, watchdog;

    struct turns writing; /* the catalog's lock, held during each transaction that writes */
    struct turn writer_turn;
    struct sql_db *writer;
    _Atomic uint32_t writer_session; /* as of the last freshness_mark_unverified() */
    atomic_bool is_writer_down;      /* its last transaction could not reach the database */

    struct turns reading, listing; /* a long read takes a turn at both */
    pthread_mutex_t readers_lock;  /* for `is_taken` */
    struct catalog_reader {
        struct sql_db *db;
        bool is_taken;
        struct turn turn, listing_turn;
        uint32_t checked_session, checked_writer_session;
    } readers[CATALOG_READERS];

    atomic_bool is_short;       /* of space, as catalog_is_full() last found */
    _Atomic uint64_t shortages; /* how often it has become short */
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

/* For a read that may be long. All of these together leave a connection to the other reads. */
int catalog_begin_listing(struct catalog *catalog, struct sql_db **db);

/* For the watchdog: whether it gets a turn to read, and then one to write, within that time. */
bool catalog_gives_turns(struct catalog *catalog, unsigned within_ms);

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
