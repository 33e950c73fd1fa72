/* The database of what should exist. Transactions run one at a time, which is what makes checking a
 * rule and acting on it atomic. None may span a call to a node. */
#pragma once

#include <pthread.h>

#include "common/id.h"
#include "common/sqlite.h"

struct catalog {
    sqlite3 *db;
    pthread_mutex_t lock;
};

extern const struct sql_schema catalog_schema;

/* `uri` is a path, or "sqlite:" and a path. */
int catalog_find_path(const char *uri, const char **path, struct error *error);

int catalog_open(struct catalog *catalog, const char *path, struct error *error);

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

/* As sql_get(), for a statement whose first column is an ID. */
#define catalog_get_id(db, id, sql, ...) catalog_get_id_values(db, id, sql, SQL_VALUES(__VA_ARGS__))
int catalog_get_id_values(sqlite3 *db, char id[ID_SIZE], const char *sql,
                          const struct sql_value *values);

/* Returns 1 if the statement has a row, and 0 if it has none. */
#define catalog_has_row(db, sql, ...) catalog_has_row_values(db, sql, SQL_VALUES(__VA_ARGS__))
int catalog_has_row_values(sqlite3 *db, const char *sql, const struct sql_value *values);
