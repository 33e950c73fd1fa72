/* The database of what should exist. Transactions run one at a time, among all instances that share
 * it, which is what makes checking a rule and acting on it atomic. None may span a call to a node.
 */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/id.h"
#include "common/sql/sql.h"

struct catalog {
    struct sql_db *db;
    const char *place;
    bool is_shared;           /* it is in PostgreSQL */
    uint32_t doubted_session; /* see lineage_doubt() */
    pthread_mutex_t lock;
    atomic_bool is_short;  /* of space, as catalog_is_full() last found */
    uint64_t reserve_uses; /* by tenants and hosts since then; under the lock */
};

#define CATALOG_IS_FULL                                                                            \
    "The catalog's disk is full, and the operator must make room on it. Until then, only "         \
    "reading, "                                                                                    \
    "detaching, revoking, suspending and deleting can work."

extern const struct sql_schema catalog_schema;

/* `uri` is a path, "sqlite:" and a path, or one of PostgreSQL. Gives the path or that URI. */
int catalog_find_place(const char *uri, const char **place, struct error *error);

/* Opens only the tables, which may be empty. */
int catalog_open_tables(const char *place, struct sql_db **db, struct error *error);

/* The place must outlive it. */
int catalog_open(struct catalog *catalog, const char *place, struct error *error);

/* Harmless for a zeroed catalog. */
void catalog_close(struct catalog *catalog);

/* Waits for its turn and starts a transaction on catalog->db. */
int catalog_begin(struct catalog *catalog);

/* As sql_end(), and lets the next transaction start. */
int catalog_end(struct catalog *catalog, int result);

/* Evaluates `work`, an expression that uses catalog->db, in a transaction of its own. */
#define catalog_transact(catalog, work)                                                            \
    ({                                                                                             \
        int begun_ = catalog_begin(catalog);                                                       \
        begun_ < 0 ? begun_ : catalog_end(catalog, work);                                          \
    })

/* The rest runs inside a transaction. */

/* As sql_get(), for a statement whose first column is an ID. */
#define catalog_get_id(db, id, sql, ...) catalog_get_id_values(db, id, sql, SQL_VALUES(__VA_ARGS__))
int catalog_get_id_values(struct sql_db *db, char id[ID_SIZE], const char *sql,
                          const struct sql_value *values);

/* Gives a new array with the first column of all rows, which the caller releases even on failure.
 */
#define catalog_get_ids(db, ids, sql, ...)                                                         \
    catalog_get_ids_values(db, ids, sql, SQL_VALUES(__VA_ARGS__))
int catalog_get_ids_values(struct sql_db *db, json_t **ids, const char *sql,
                           const struct sql_value *values);

/* Declares `id`, and goes through such an array. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_id(id, ids)                                                                       \
    for (size_t id##_index = 0, id##_once; (id##_once = id##_index < json_array_size(ids));        \
         id##_index++)                                                                             \
        for (const char *id = json_string_value(json_array_get(ids, id##_index)); id##_once;       \
             id##_once = 0)
// NOLINTEND(bugprone-macro-parentheses)

/* Calls `apply` for each ID that the statement selects, once it has ended. Stops at a failure. */
#define catalog_apply(db, apply, sql, ...)                                                         \
    catalog_apply_values(db, apply, sql, SQL_VALUES(__VA_ARGS__))
int catalog_apply_values(struct sql_db *db, int (*apply)(struct sql_db *db, const char *id),
                         const char *sql, const struct sql_value *values);

/* Evaluates `work`, and takes back what it has changed if it fails or `keeps` is false. */
#define catalog_try(db, keeps, work)                                                               \
    (sql_run(db, "SAVEPOINT attempt") ?: catalog_end_try(db, keeps, work))
int catalog_end_try(struct sql_db *db, bool keeps, int result);

/* Returns 1 if the statement has a row, and 0 if it has none. */
#define catalog_has_row(db, sql, ...) catalog_has_row_values(db, sql, SQL_VALUES(__VA_ARGS__))
int catalog_has_row_values(struct sql_db *db, const char *sql, const struct sql_value *values);

/* Whether its disk is full. PostgreSQL tells only by failing, so there that is what has happened to
 * this instance within the last minute. */
bool catalog_is_full(struct catalog *catalog);

/* Whether that is so for a SQLite file, whose reserve is then kept for what is urgent. */
static inline bool catalog_lives_on_reserve(struct catalog *catalog)
{
    return !catalog->is_shared && catalog_is_full(catalog);
}

/* Returns 1 if another running instance has that session of the database, or with 0 any. */
int catalog_has_other_instance(struct catalog *catalog, uint32_t session);

/* What only one instance does at a time. It loses a role with its connection to the database. */
enum catalog_role {
    CATALOG_MAINTAINER,
    CATALOG_LEADER,
};

/* Returns 1 if this instance has the role now. */
int catalog_try_role(struct catalog *catalog, enum catalog_role role);
bool catalog_has_role(struct catalog *catalog, enum catalog_role role);
int catalog_leave_role(struct catalog *catalog, enum catalog_role role);
