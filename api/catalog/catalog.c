#include "api/catalog/catalog.h"

#include "api/catalog/freshness.h"
#include "api/catalog/header.h"
#include "api/catalog/schema.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/sql/postgres.h"
#include "common/sql/sqlite.h"

#define SQLITE_SCHEME "sqlite:"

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
    *catalog = (struct catalog){.place = place,
                                .is_shared = postgres_is_uri(place),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .readers_lock = PTHREAD_MUTEX_INITIALIZER,
                                .reader_returned = PTHREAD_COND_INITIALIZER};
    int r = (catalog->is_shared ? postgres_open : sqlite_open_with_reserve)(
        place, &catalog_schema, &catalog->writer, error);

    if (r == 0)
        catalog->writer_session = catalog->writer->session;
    return r;
}

int catalog_start(struct sql_db *db)
{
    return header_create_if_missing(db) ?: freshness_mark_unverified(db);
}

/* The writer goes last, since SQLite's last connection tidies up the log. */
void catalog_close(struct catalog *catalog)
{
    for (size_t i = 0; i < CATALOG_READERS; i++)
        sql_close(&catalog->readers[i].db);
    sql_close(&catalog->writer);
}

/* A new connection may lead to a restored database, or to a standby that had fallen behind. */
static int begin_on_writer(struct catalog *catalog)
{
    struct sql_db *db = catalog->writer;
    int r;

    while ((r = sql_begin(db)) == 0 && db->session != catalog->writer_session) {
        r = sql_end(db, freshness_mark_unverified(db));
        if (r < 0)
            break;
        catalog->writer_session = db->session;
    }
    return r;
}

int catalog_begin_writing(struct catalog *catalog, struct sql_db **db)
{
    pthread_mutex_lock(&catalog->lock);
    int r = begin_on_writer(catalog);
    if (r < 0)
        pthread_mutex_unlock(&catalog->lock);
    else
        *db = catalog->writer;
    return r;
}

static struct catalog_reader *take_reader(struct catalog *catalog)
{
    LOCKED(&catalog->readers_lock);
    for (;; pthread_cond_wait(&catalog->reader_returned, &catalog->readers_lock)) {
        for (size_t i = 0; i < CATALOG_READERS; i++) {
            if (!catalog->readers[i].is_taken) {
                catalog->readers[i].is_taken = true;
                return &catalog->readers[i];
            }
        }
    }
}

static void return_reader(struct catalog *catalog, struct catalog_reader *reader)
{
    LOCKED(&catalog->readers_lock);
    reader->is_taken = false;
    pthread_cond_signal(&catalog->reader_returned);
}

static int open_reader(struct catalog *catalog, struct sql_db **db)
{
    struct error error;

    if (catalog->is_shared)
        return postgres_open_reader(catalog->place, &catalog_schema, db);
    int r = sqlite_open_as_is(catalog->place, SQLITE_OPEN_READONLY, db, &error);
    if (r < 0)
        log_error("cannot open the catalog for reading: %s", error.text);
    return r;
}

/* Other threads look for their own connection among the readers, so it changes under the lock. */
static int connect_reader(struct catalog *catalog, struct catalog_reader *reader)
{
    struct sql_db *old = reader->db, *new = NULL;
    int r = open_reader(catalog, &new);

    if (r < 0)
        return r;
    pthread_mutex_lock(&catalog->readers_lock);
    reader->db = new;
    pthread_mutex_unlock(&catalog->readers_lock);
    sql_close(&old);
    return 0;
}

/* Only the writer marks the catalog as unverified when the database may have been replaced. So a
 * reader is trusted only once it has seen the writer's session on its own server. Returns -ESTALE
 * if that is not there. SQLite's sessions are all 0, and need no check. */
static int begin_on_reader(struct catalog *catalog, struct catalog_reader *reader)
{
    uint32_t writer_session = catalog->writer_session;
    struct sql_db *db = reader->db;
    int r = sql_begin(db);

    if (r < 0 || (db->session == reader->checked_session &&
                  writer_session == reader->checked_writer_session))
        return r;
    r = postgres_has_session(db, writer_session);
    if (r <= 0)
        return sql_end(db, r ?: -ESTALE);
    reader->checked_session = db->session;
    reader->checked_writer_session = writer_session;
    return 0;
}

int catalog_begin_reading(struct catalog *catalog, struct sql_db **db)
{
    struct catalog_reader *reader = take_reader(catalog);
    int r = (reader->db ? 0 : connect_reader(catalog, reader)) ?: begin_on_reader(catalog, reader);

    /* Either of the two connections may be the outdated one, so both are renewed. */
    if (r == -ESTALE) {
        struct sql_db *writer;

        r = catalog_begin_writing(catalog, &writer) ?: catalog_end(catalog, writer, 0);
        r = r ?: connect_reader(catalog, reader) ?: begin_on_reader(catalog, reader);
    }
    if (r < 0)
        return_reader(catalog, reader);
    else
        *db = reader->db;
    return r == -ESTALE ? -ENOLINK : r;
}

static struct catalog_reader *reader_of(struct catalog *catalog, const struct sql_db *db)
{
    struct catalog_reader *reader = catalog->readers;

    LOCKED(&catalog->readers_lock);
    while (reader->db != db)
        reader++;
    return reader;
}

int catalog_end(struct catalog *catalog, struct sql_db *db, int result)
{
    int r = sql_end(db, result);

    if (db == catalog->writer)
        pthread_mutex_unlock(&catalog->lock);
    else
        return_reader(catalog, reader_of(catalog, db));
    return r;
}

bool catalog_is_full(struct catalog *catalog)
{
    bool is_full = (catalog->is_shared ? postgres_is_full : sqlite_is_full)(catalog->writer);

    catalog->is_short = is_full;
    if (!is_full)
        catalog->reserve_uses = 0;
    return is_full;
}

int catalog_has_other_instance(struct catalog *catalog, uint32_t session)
{
    return catalog->is_shared ? postgres_has_session(catalog->writer, session) : 0;
}

int catalog_try_role(struct catalog *catalog, enum catalog_role role)
{
    return catalog->is_shared ? postgres_try_lock(catalog->writer, role) : 1;
}

bool catalog_has_role(struct catalog *catalog, enum catalog_role role)
{
    return !catalog->is_shared || postgres_has_lock(catalog->writer, role);
}

int catalog_leave_role(struct catalog *catalog, enum catalog_role role)
{
    return catalog->is_shared ? postgres_unlock(catalog->writer, role) : 0;
}
