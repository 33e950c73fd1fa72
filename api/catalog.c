#include "api/catalog.h"

#include <errno.h>
#include <string.h>

#include "api/lineage.h"

#define SQLITE_SCHEME "sqlite:"

static int prepare(sqlite3 *db)
{
    char epoch[ID_SIZE];

    id_generate(epoch, "epo");
    int r = sql_run(db,
                    "INSERT INTO catalog (epoch, generation)"
                    " SELECT $1, 0 WHERE NOT EXISTS (SELECT 1 FROM catalog)",
                    SQL_TEXT(epoch));
    return r < 0 ? r : lineage_doubt(db);
}

int catalog_find_path(const char *uri, const char **path, struct error *error)
{
    /* The message leaves the URI out, since another database's may hold a password. */
    *path = uri;
    if (strncmp(uri, SQLITE_SCHEME, strlen(SQLITE_SCHEME)) == 0)
        *path += strlen(SQLITE_SCHEME);
    else if (uri[strcspn(uri, ":/")] == ':')
        return error_set(error, -EINVAL, "it takes a path or sqlite:PATH, and no other URI");
    /* SQLite gives these names a meaning of their own, such as a database in memory. */
    if (!**path || **path == ':' || strncmp(*path, "file:", strlen("file:")) == 0)
        return error_set(error, -EINVAL, "it needs the path of a file");
    return 0;
}

int catalog_open(struct catalog *catalog, const char *path, struct error *error)
{
    *catalog = (struct catalog){.lock = PTHREAD_MUTEX_INITIALIZER};
    int r = sql_open(path, &catalog_schema, &catalog->db, error);
    if (r < 0)
        return r;
    r = catalog_transact(catalog, prepare(catalog->db));
    return r < 0 ? error_set(error, r, "cannot write to the catalog %s: %s", path, strerror(-r))
                 : 0;
}

void catalog_close(struct catalog *catalog)
{
    sqlite3_close(catalog->db);
    catalog->db = NULL;
}

int catalog_begin(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    int r = sql_begin(catalog->db);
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

int catalog_get_id_values(sqlite3 *db, char id[ID_SIZE], const char *sql,
                          const struct sql_value *values)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get_values(db, &row, sql, values);

    if (r == 0)
        sql_copy_text(row, 0, id, ID_SIZE);
    return r;
}

int catalog_has_row_values(sqlite3 *db, const char *sql, const struct sql_value *values)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_query_values(db, &row, sql, values);

    return r < 0 ? r : sql_next(row);
}
