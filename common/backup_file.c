#include "common/backup_file.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#define APPLICATION_ID "1114797122" /* "BrtB" */

enum {
    FORMAT_VERSION = 1
};

int backup_file_seal(sqlite3 *copy, const char *node)
{
    static const char *const steps[] = {
        "CREATE TABLE backup (format BIGINT, created_at BIGINT, node TEXT)",
        "INSERT INTO backup VALUES ($1, $2, $3)",
        ("PRAGMA application_id = " APPLICATION_ID),
        NULL,
    };

    return sql_run_each(copy, steps, SQL_INT(FORMAT_VERSION), SQL_INT(time(NULL)), SQL_TEXT(node));
}

/* Not sql_get(), which would log a second message about a file that is no database. */
static int read_row(sqlite3 *db, const char *sql, sqlite3_stmt **row, struct error *error)
{
    sql_finish(row);
    sqlite3_prepare_v2(db, sql, -1, row, NULL);
    if (!*row || sqlite3_step(*row) != SQLITE_ROW)
        return error_set(error, -EIO, "%s", sqlite3_errmsg(db));
    return 0;
}

static int check(sqlite3 *db, struct error *error)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = read_row(db, "PRAGMA application_id", &row, error);

    if (r == 0 && strcmp(sql_text(row, 0), APPLICATION_ID) != 0)
        return error_set(error, -EINVAL, "it was not made by `berthctl backup create`");
    if (r == 0)
        r = read_row(db, "SELECT format FROM backup", &row, error);
    if (r == 0 && sqlite3_column_int64(row, 0) > FORMAT_VERSION)
        return error_set(error, -EPROTO,
                         "it has format %s and this program knows up to %d; run a newer Berth",
                         sql_text(row, 0), FORMAT_VERSION);
    if (r == 0)
        r = read_row(db, "PRAGMA integrity_check(1)", &row, error);
    if (r == 0 && strcmp(sql_text(row, 0), "ok") != 0)
        return error_set(error, -EBADMSG, "it is damaged");
    return r;
}

int backup_file_open(const char *path, sqlite3 **db, struct error *error)
{
    int r = access(path, R_OK) < 0 ? error_set(error, -errno, "%m") : 0;

    if (r == 0 && sqlite3_open_v2(path, db, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK)
        r = error_set(error, -EIO, "%s", sqlite3_errmsg(*db));
    if (r == 0)
        r = check(*db, error);
    return r < 0 ? error_set(error, r, "cannot read %s as a backup: %s", path, error->text) : 0;
}
