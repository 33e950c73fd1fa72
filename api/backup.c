#include "api/backup.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/backup_file.h"
#include "common/file.h"
#include "common/log.h"

/* SQLite keeps these beside a database, and would apply them to whichever file has its name. */
static const char *const companions[] = {"-wal", "-shm", "-journal", ""};

struct path {
    char text[PATH_MAX + 64];
};

static struct path with_suffix(const char *path, const char *suffix)
{
    struct path joined;

    snprintf(joined.text, sizeof(joined.text), "%.*s%.63s", PATH_MAX, path, suffix);
    return joined;
}

static void remove_database(const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(companions); i++)
        unlink(with_suffix(path, companions[i]).text);
}

/* Copies the state of one instant into a private file, and opens that. No writer waits for it. */
static int copy_database(sqlite3 *from, const char *path, sqlite3 **copy)
{
    remove_database(path);
    int r = write_private_file(path, "", 0);
    if (r == 0)
        r = sql_run(from, "VACUUM INTO $1", SQL_TEXT(path));
    if (r == 0 && sqlite3_open_v2(path, copy, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        r = -EIO;
    return r;
}

static int write_backup(const char *catalog_path, const json_t *node, const char *path)
{
    AUTO(sql_close) sqlite3 *reader = NULL, *copy = NULL;
    AUTO(free_text) char *text = json_dumps(node, JSON_COMPACT);

    if (!text || sqlite3_open_v2(catalog_path, &reader, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK)
        return -EIO;
    sqlite3_busy_timeout(reader, NODE_STATUS_TIMEOUT_MS);
    int r = copy_database(reader, path, &copy);
    return r < 0 ? r : backup_file_seal(copy, text);
}

static int reply_backup(struct request *request, const char *catalog_path)
{
    const struct path path = with_suffix(request->api->options->state_dir, "/backup.part");
    json_auto_t *node = NULL;
    int r = node_call(&request->visit, NULL, "GET", "/v1/backup", NULL, &node);

    if (r == 0)
        r = write_backup(catalog_path, node, path.text);
    int fd = r < 0 ? -1 : open(path.text, O_RDONLY | O_CLOEXEC);
    if (r == 0 && fd < 0)
        r = -errno;
    remove_database(path.text);
    request->http->is_download = true;
    return r < 0 ? r : http_reply_file(request->http, "application/vnd.sqlite3", fd);
}

int backup_create(struct request *request)
{
    const char *catalog_path = sqlite3_db_filename(request->db, "main");
    int r = request_take_maintenance(request);

    if (r < 0)
        return r;
    r = request_commit(request);
    if (r == 0)
        r = reply_backup(request, catalog_path);
    request->api->is_in_maintenance = false;
    return r;
}

/* The node's keys must not stay in the catalog, not even in its free pages. */
static int unpack(sqlite3 *backup, const char *path)
{
    char stamp[64];
    const char *const steps[] = {"PRAGMA secure_delete = ON", "DROP TABLE backup", stamp, NULL};
    AUTO(sql_close) sqlite3 *copy = NULL;
    int r = copy_database(backup, path, &copy);

    snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d", catalog_schema.application_id);
    return r < 0 ? r : sql_run_each(copy, steps);
}

static int prepare(const char *file, const char *path, struct error *error)
{
    AUTO(sql_close) sqlite3 *backup = NULL, *catalog = NULL;
    int r = backup_file_open(file, &backup, error);

    if (r < 0)
        return r;
    r = unpack(backup, path);
    if (r < 0)
        return error_set(error, r, "cannot write %s: %s", path, strerror(-r));
    r = sql_open(path, &catalog_schema, &catalog, error);
    if (r == 0 && (r = sql_run(catalog, "UPDATE catalog SET outdated = TRUE")) < 0)
        error_format(error, "cannot write %s: %s", path, strerror(-r));
    return r;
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
    const struct path aside = with_suffix(path, suffix);
    for (const char *const *each = companions; r == 0 && **each; each++)
        r = ignore_missing(
            link(with_suffix(path, *each).text, with_suffix(aside.text, *each).text));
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

int backup_restore(const char *file, const char *catalog_path, struct error *error)
{
    const struct path part = with_suffix(catalog_path, ".part");
    int r = prepare(file, part.text, error);

    if (r < 0) {
        remove_database(part.text);
        return r;
    }
    r = move_aside(catalog_path);
    if (r == 0)
        r = rename(part.text, catalog_path) < 0 ? -errno : sync_parent_directory(catalog_path);
    if (r < 0)
        return error_set(error, r, "cannot replace %s: %s", catalog_path, strerror(-r));
    log_info("restored the catalog; start berth-api, and run `berthctl backup adopt`");
    return 0;
}
