#include "api/recovery/catalog_backup.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/catalog/export_import.h"
#include "api/nodes/cluster_key.h"
#include "api/ops/fanout.h"
#include "common/file.h"
#include "common/log.h"
#include "common/sql/postgres.h"
#include "common/sql/sqlite.h"
#include "model/catalog_backup_file.h"

/* SQLite keeps these beside a database, and would apply them to whichever file has its name. */
static const char *const companions[] = {"-wal", "-shm", "-journal", ""};

static void remove_database(const char *path)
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

static int add_node(struct request *request, struct sql_db *copy, const char *node_id)
{
    json_auto_t *part = NULL;
    int r = fanout_get(request, node_id, "/v1/backup", &part);

    if (r < 0 || !part)
        return r;
    AUTO(free_text) char *text = json_dumps(part, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    return sql_run(
        copy, "INSERT INTO backup_nodes VALUES ($1, (SELECT name FROM nodes WHERE id = $1), $2)",
        SQL_TEXT(node_id ?: request->visit.status.id), SQL_TEXT(text));
}

static int warn_of_absence(UNUSED struct sql_db *copy, const char *node_id)
{
    log_warning("the backup lacks the keys of the node %s, which does not answer", node_id);
    return 0;
}

static int write_backup(struct request *request, const json_t *nodes, const char *path)
{
    AUTO(sql_close) struct sql_db *copy = NULL;
    char key[PINNED_KEY_PEM_SIZE];
    struct error error;

    remove_database(path);
    int r = copy_catalog(request->catalog, path, &error);
    r = r ?: sqlite_open_as_is(path, SQLITE_OPEN_READWRITE, &copy, &error);
    r = r ?: cluster_key_read(copy, request->api->node.key_file, key, &error);
    if (r < 0) {
        log_error("%s", error.text);
        return r;
    }
    r = backup_file_seal(copy, r ? key : NULL);
    explicit_bzero(key, sizeof(key));
    for_each_id (node_id, nodes)
        r = r ?: add_node(request, copy, node_id);
    return r
               ?: catalog_apply(
                      copy, warn_of_absence,
                      "SELECT id FROM nodes WHERE address IS NOT NULL"
                      " AND state <> 'retired' AND id NOT IN (SELECT id FROM backup_nodes)");
}

static int reply_backup(struct request *request, UNUSED void *context)
{
    const struct file_path path =
        path_with_suffix(request->api->options->state_dir, "/backup.part");
    json_auto_t *nodes = NULL;
    int r = fanout_select(request, &nodes) ?: request_commit(request);
    r = r ?: write_backup(request, nodes, path.text);
    int fd = r < 0 ? -1 : open(path.text, O_RDONLY | O_CLOEXEC);

    if (r == 0 && fd < 0)
        r = -errno;
    remove_database(path.text);
    request->http->is_download = true;
    return r < 0 ? r : http_reply_file(request->http, "application/vnd.sqlite3", fd);
}

int backup_create(struct request *request)
{
    return request_maintain(request, reply_backup, NULL);
}

/* The nodes' keys must not stay in the catalog, not even in its free pages. */
static int unpack(const char *file, const char *path, struct error *error)
{
    char stamp[64];
    const char *const steps[] = {"PRAGMA secure_delete = ON", "DROP TABLE backup",
                                 "DROP TABLE backup_nodes", stamp, NULL};
    AUTO(sql_close) struct sql_db *backup = NULL, *copy = NULL;

    remove_database(path);
    snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d", catalog_schema.application_id);
    int r = backup_file_open(file, &backup, error)
        ?: copy_file(backup, path, error)
        ?: sqlite_open_as_is(path, SQLITE_OPEN_READWRITE, &copy, error);
    if (r == 0 && (r = sql_run_each(copy, steps)) < 0)
        error_format(error, "cannot write %s: %s", path, strerror(-r));
    return r;
}

/* Into a file of its own, and on into PostgreSQL if `uri` is not NULL. */
static int prepare(const char *file, const char *path, const char *uri, struct error *error)
{
    AUTO(sql_close) struct sql_db *catalog = NULL;
    int r = unpack(file, path, error) ?: catalog_open_tables(path, &catalog, error);

    if (r == 0 && (r = lineage_condemn(catalog)) < 0)
        error_format(error, "cannot write %s: %s", path, strerror(-r));
    return r == 0 && uri ? catalog_import(catalog, uri, error) : r;
}

static int ignore_missing(int result)
{
    return result < 0 && errno != ENOENT ? -errno : 0;
}

/* In an order that never parts the old catalog from its companions, wherever a crash falls. */
static int move_aside(const char *path)
{
    char unique[ID_SIZE], suffix[64];
    int r = 0;

    id_generate(unique, "old");
    snprintf(suffix, sizeof(suffix), ".%.12s", unique);
    const struct file_path aside = path_with_suffix(path, suffix);
    for (const char *const *each = companions; r == 0 && **each; each++)
        r = ignore_missing(
            link(path_with_suffix(path, *each).text, path_with_suffix(aside.text, *each).text));
    if (r == 0)
        r = sync_parent_directory(path);
    if (r == 0)
        r = ignore_missing(rename(path, aside.text));
    if (r == 0)
        r = sync_parent_directory(path);
    if (r < 0)
        return r;
    if (access(aside.text, F_OK) == 0)
        log_info("kept the old catalog as %s", aside.text);
    remove_database(path);
    return sync_parent_directory(path);
}

static int replace(const char *path, const char *part, struct error *error)
{
    int r = move_aside(path);

    if (r == 0)
        r = rename(part, path) < 0 ? -errno : sync_parent_directory(path);
    return r < 0 ? error_set(error, r, "cannot replace %s: %s", path, strerror(-r)) : 0;
}

/* One that is there stays. If it is another, berth-api says so when it starts. */
static int restore_key(const char *file, const char *key_file, struct error *error)
{
    AUTO(sql_close) struct sql_db *backup = NULL;
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = backup_file_open(file, &backup, error);

    if (r < 0 || access(key_file, F_OK) == 0)
        return r;
    r = sql_get(backup, &row, "SELECT cluster_key FROM backup");
    if (r == 0 && *sql_text(row, 0))
        r = write_private_file(key_file, sql_text(row, 0), strlen(sql_text(row, 0)));
    return r < 0 ? error_set(error, r, "cannot restore %s: %s", key_file, strerror(-r)) : 0;
}

int backup_restore(const struct options *options, const char *place, const char *key_file,
                   struct error *error)
{
    const char *uri = postgres_is_uri(place) ? place : NULL;
    const struct file_path part = uri ? path_with_suffix(options->state_dir, "/restore.part")
                                      : path_with_suffix(place, ".part");
    int r = restore_key(options->restore_file, key_file, error)
                ?: prepare(options->restore_file, part.text, uri, error);

    if (r == 0 && !uri)
        r = replace(place, part.text, error);
    remove_database(part.text);
    if (r == 0)
        log_info("restored the catalog; start berth-api, and run `berthctl backup adopt`");
    return r;
}
