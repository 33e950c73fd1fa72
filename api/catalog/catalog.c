#include "api/catalog/catalog.h"

#include <errno.h>
#include <string.h>

#include "api/catalog/freshness.h"
#include "api/catalog/run_time.h"
#include "api/core/loss.h"
#include "common/sql/postgres.h"
#include "common/sql/sqlite.h"

#define SQLITE_SCHEME "sqlite:"

static int prepare(struct catalog *catalog)
{
    struct sql_db *db = catalog->db;
    char epoch[ID_SIZE];

    id_generate(epoch, "epo");
    int r = sql_run(db,
                    "INSERT INTO catalog (epoch, generation)"
                    " SELECT $1, 0 WHERE NOT EXISTS (SELECT 1 FROM catalog)",
                    SQL_TEXT(epoch));
    return r ?: lineage_doubt(db) ?: run_time_start(catalog) ?: loss_catch_up(db);
}

int catalog_find_place(const char *uri, const char **place, struct error *error)
{
    /* The messages leave the URI out, since it may hold a password. */
    *place = uri;
    if (postgres_is_uri(uri))
        return postgres_check_uri(uri, error);
    if (strncmp(uri, SQLITE_SCHEME, strlen(SQLITE_SCHEME)) == 0)
        *place += strlen(SQLITE_SCHEME);
    else if (uri[strcspn(uri, ":/")] == ':' || strstr(uri, "password="))
        return error_set(error, -EINVAL, "it takes a path, sqlite:PATH or a postgresql:// URI");
    /* SQLite gives these names a meaning of their own, such as a database in memory. */
    if (!**place || **place == ':' || strncmp(*place, "file:", strlen("file:")) == 0)
        return error_set(error, -EINVAL, "it needs the path of a file");
    return 0;
}

int catalog_open_tables(const char *place, struct sql_db **db, struct error *error)
{
    return (postgres_is_uri(place) ? postgres_open : sqlite_open)(place, &catalog_schema, db,
                                                                  error);
}

int catalog_open(struct catalog *catalog, const char *place, struct error *error)
{
    *catalog = (struct catalog){
        .place = place, .is_shared = postgres_is_uri(place), .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = (catalog->is_shared ? postgres_open : sqlite_open_with_reserve)(place, &catalog_schema,
                                                                            &catalog->db, error);
    if (r < 0)
        return r;
    catalog->doubted_session = catalog->db->session;
    r = catalog_transact(catalog, prepare(catalog));
    return r < 0 ? error_set(error, r, "cannot write to the catalog %s: %s",
                             catalog->is_shared ? "in PostgreSQL" : place, strerror(-r))
                 : 0;
}

void catalog_close(struct catalog *catalog)
{
    sql_close(&catalog->db);
}

/* A new connection may lead to a restored database, or to a standby that had fallen behind. */
static int begin(struct catalog *catalog)
{
    struct sql_db *db = catalog->db;
    int r;

    while ((r = sql_begin(db)) == 0 && db->session != catalog->doubted_session) {
        r = sql_end(db, lineage_doubt(db));
        if (r < 0)
            break;
        catalog->doubted_session = db->session;
    }
    return r;
}

int catalog_begin(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    int r = begin(catalog);
    if (r < 0)
        pthread_mutex_unlock(&catalog->lock);
    return r;
}

int catalog_end(struct catalog *catalog, int result)
{
    int r = sql_end(catalog->db, result);

    pthread_mutex_unlock(&catalog->lock);
    return r;
}

int catalog_get_id_values(struct sql_db *db, char id[ID_SIZE], const char *sql,
                          const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get_values(db, &row, sql, values);

    if (r == 0)
        sql_copy_text(row, 0, id, ID_SIZE);
    return r;
}

int catalog_get_ids_values(struct sql_db *db, json_t **ids, const char *sql,
                           const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    *ids = json_array();
    while (r >= 0 && (r = sql_next(row)) > 0)
        r = json_array_append_new(*ids, json_string(sql_text(row, 0))) < 0 ? -ENOMEM : 0;
    return r;
}

int catalog_apply_values(struct sql_db *db, int (*apply)(struct sql_db *db, const char *id),
                         const char *sql, const struct sql_value *values)
{
    json_auto_t *ids = NULL;
    int r = catalog_get_ids_values(db, &ids, sql, values);

    for_each_id (id, ids)
        r = r < 0 ? r : apply(db, id);
    return r < 0 ? r : 0;
}

int catalog_end_try(struct sql_db *db, bool keeps, int result)
{
    int r = result < 0 || !keeps ? sql_run(db, "ROLLBACK TO SAVEPOINT attempt") : 0;

    return r ?: sql_run(db, "RELEASE SAVEPOINT attempt") ?: result;
}

int catalog_has_row_values(struct sql_db *db, const char *sql, const struct sql_value *values)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    return r < 0 ? r : sql_next(row);
}

bool catalog_is_full(struct catalog *catalog)
{
    catalog->is_short = (catalog->is_shared ? postgres_is_full : sqlite_is_full)(catalog->db);
    if (!catalog->is_short)
        catalog->reserve_uses = 0;
    return catalog->is_short;
}

int catalog_has_other_instance(struct catalog *catalog, uint32_t session)
{
    return catalog->is_shared ? postgres_has_session(catalog->db, session) : 0;
}

int catalog_try_role(struct catalog *catalog, enum catalog_role role)
{
    return catalog->is_shared ? postgres_try_hold(catalog->db, role) : 1;
}

bool catalog_has_role(struct catalog *catalog, enum catalog_role role)
{
    return !catalog->is_shared || postgres_has_hold(catalog->db, role);
}

int catalog_leave_role(struct catalog *catalog, enum catalog_role role)
{
    return catalog->is_shared ? postgres_let_go(catalog->db, role) : 0;
}
