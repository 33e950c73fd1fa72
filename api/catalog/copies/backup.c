#include "api/catalog/copies/backup.h"

#include <stdio.h>
#include <string.h>

#include "api/catalog/copies/export_import.h"
#include "api/catalog/freshness.h"
#include "api/catalog/schema.h"
#include "api/catalog/sql/query.h"
#include "common/file.h"
#include "common/log.h"
#include "common/net/pinned_key.h"
#include "common/sql/postgres.h"
#include "common/sql/sqlite.h"
#include "model/catalog_backup_file.h"

/* SQLite keeps these beside a database, and would apply them to whichever file has its name. */
static const char *const companions[] = {"-wal", "-shm", "-journal", ""};

void backup_remove(const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(companions); i++)
        unlink(path_with_suffix(path, companions[i]).text);
}

/* Copies the state of one instant into a new, private file. No writer waits for it. */
static int copy_file(struct sql_db *from, const char *path, struct error *error)
{
    int r = write_private_file(path, "", 0) ?: sql_run(from, "VACUUM INTO $1", SQL_TEXT(path));

    return r < 0 ? error_set(error, r, "cannot write %s: %s", path, strerror(-r)) : 0;
}

static int copy_catalog(const struct catalog *catalog, const char *path, struct error *error)
{
    AUTO(sql_close) struct sql_db *reader = NULL;

    if (catalog->is_shared)
        return catalog_export(catalog->place, path, error);
    return sqlite_open_as_is(catalog->place, SQLITE_OPEN_READONLY, &reader, error)
               ?: copy_file(reader, path, error);
}

int backup_begin(const struct catalog *catalog, const char *path, struct sql_db **copy,
                 struct error *error)
{
    backup_remove(path);
    return copy_catalog(catalog, path, error)
               ?: sqlite_open_as_is(path, SQLITE_OPEN_READWRITE, copy, error);
}

int backup_add_node(struct sql_db *copy, const char *node_id, const char *part)
{
    return sql_run(
        copy, "INSERT INTO backup_nodes VALUES ($1, (SELECT name FROM nodes WHERE id = $1), $2)",
        SQL_TEXT(node_id), SQL_TEXT(part));
}

int backup_list_missing_nodes(struct sql_db *copy, json_t **ids)
{
    return catalog_get_ids(copy, ids,
                           "SELECT id FROM nodes WHERE address IS NOT NULL"
                           " AND state <> 'retired' AND id NOT IN (SELECT id FROM backup_nodes)");
}

/* The nodes' keys must not stay in the catalog, not even in its free pages. */
static int unpack(const char *file, const char *path, struct error *error)
{
    char stamp[64];
    const char *const steps[] = {"PRAGMA secure_delete = ON", "DROP TABLE backup",
                                 "DROP TABLE backup_nodes", stamp, NULL};
    AUTO(sql_close) struct sql_db *backup = NULL, *copy = NULL;

    backup_remove(path);
    snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d", catalog_schema.application_id);
    int r = backup_file_open(file, &backup, error)
        ?: copy_file(backup, path, error)
        ?: sqlite_open_as_is(path, SQLITE_OPEN_READWRITE, &copy, error);
    if (r == 0 && (r = sql_run_each(copy, steps)) < 0)
        error_format(error, "cannot write %s: %s", path, strerror(-r));
    return r;
}

/* Restores into a file of its own, and from there into PostgreSQL if `uri` is not NULL. */
static int prepare(const char *file, const char *path, const char *uri, struct error *error)
{
    AUTO(sql_close) struct sql_db *catalog = NULL;
    int r = unpack(file, path, error) ?: catalog_open_tables(path, &catalog, error);

    if (r == 0 && (r = freshness_mark_outdated(catalog)) < 0)
        error_format(error, "cannot write %s: %s", path, strerror(-r));
    return r == 0 && uri ? catalog_import(catalog, uri, error) : r;
}

static int errno_unless_missing(int result)
{
    return result < 0 && errno != ENOENT ? -errno : 0;
}

/* The order never separates the old catalog from its log, wherever a crash falls. */
static int move_aside(const char *path)
{
    char unique[ID_SIZE], suffix[64];
    int r = 0;

    id_generate(unique, "old");
    snprintf(suffix, sizeof(suffix), ".%.12s", unique);
    const struct file_path aside = path_with_suffix(path, suffix);
    for (const char *const *each = companions; r == 0 && **each; each++)
        r = errno_unless_missing(
            link(path_with_suffix(path, *each).text, path_with_suffix(aside.text, *each).text));
    if (r == 0)
        r = sync_parent_directory(path);
    if (r == 0)
        r = errno_unless_missing(rename(path, aside.text));
    if (r == 0)
        r = sync_parent_directory(path);
    if (r < 0)
        return r;
    if (access(aside.text, F_OK) == 0)
        log_info("kept the old catalog as %s", aside.text);
    backup_remove(path);
    return sync_parent_directory(path);
}

static int replace(const char *path, const char *part, struct error *error)
{
    int r = move_aside(path);

    if (r == 0)
        r = rename(part, path) < 0 ? -errno : sync_parent_directory(path);
    return r < 0 ? error_set(error, r, "cannot replace %s: %s", path, strerror(-r)) : 0;
}

/* A key that is there stays. If it is the wrong one, berth-api says so when it starts. */
static int restore_key(const char *file, const char *key_file, struct error *error)
{
    AUTO(sql_close) struct sql_db *backup = NULL;
    char key[PINNED_KEY_PEM_SIZE];
    int r = backup_file_open(file, &backup, error);

    if (r < 0 || access(key_file, F_OK) == 0)
        return r;
    r = sql_select(backup, SQL_TARGETS(INTO(key)), "SELECT cluster_key FROM backup");
    if (r == 0 && *key)
        r = write_private_file(key_file, key, strlen(key));
    explicit_bzero(key, sizeof(key));
    return r < 0 ? error_set(error, r, "cannot restore %s: %s", key_file, strerror(-r)) : 0;
}

int backup_restore(const char *file, const char *state_dir, const char *place, const char *key_file,
                   struct error *error)
{
    const char *uri = postgres_is_uri(place) ? place : NULL;
    const struct file_path part =
        uri ? path_with_suffix(state_dir, "/restore.part") : path_with_suffix(place, ".part");
    int r = restore_key(file, key_file, error) ?: prepare(file, part.text, uri, error);

    if (r == 0 && !uri)
        r = replace(place, part.text, error);
    backup_remove(part.text);
    if (r == 0)
        log_info("restored the catalog; start berth-api, and run `berthctl backup adopt`");
    return r;
}
