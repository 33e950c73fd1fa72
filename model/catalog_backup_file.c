#include "model/catalog_backup_file.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "common/sql/sqlite.h"

#define APPLICATION_ID "1114797122" /* "BrtB" */

enum {
    FORMAT_VERSION = 1
};

int backup_file_seal(struct sql_db *copy, const char *cluster_key)
{
    static const char *const steps[] = {
        "CREATE TABLE backup (format BIGINT, created_at BIGINT, cluster_key TEXT)",
        "CREATE TABLE backup_nodes (id TEXT PRIMARY KEY, name TEXT, part TEXT)",
        "INSERT INTO backup VALUES ($1, $2, $3)",
        ("PRAGMA application_id = " APPLICATION_ID),
        NULL,
    };

    return sql_run_each(copy, steps, SQL_INT(FORMAT_VERSION), SQL_INT(time(NULL)),
                        SQL_TEXT(cluster_key));
}

static int check(struct sql_db *db, struct error *error)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sqlite_probe(db, &row, "PRAGMA application_id", error);

    if (r == 0 && strcmp(sql_text(row, 0), APPLICATION_ID) != 0)
        return error_set(error, -EINVAL, "it was not made by `berthctl backup create`");
    if (r == 0)
        r = sqlite_probe(db, &row, "SELECT format FROM backup", error);
    if (r == 0 && sql_int(row, 0) > FORMAT_VERSION)
        return error_set(error, -EPROTO,
                         "it has format %s and this program knows up to %d; run a newer Berth",
                         sql_text(row, 0), FORMAT_VERSION);
    if (r == 0)
        r = sqlite_probe(db, &row, "PRAGMA integrity_check(1)", error);
    if (r == 0 && strcmp(sql_text(row, 0), "ok") != 0)
        return error_set(error, -EBADMSG, "it is damaged");
    return r;
}

int backup_file_open(const char *path, struct sql_db **db, struct error *error)
{
    int r = access(path, R_OK) < 0 ? error_set(error, -errno, "%m") : 0;

    if (r == 0)
        r = sqlite_open_as_is(path, SQLITE_OPEN_READONLY, db, error);
    if (r == 0)
        r = check(*db, error);
    return r < 0 ? error_set(error, r, "cannot read %s as a backup: %s", path, error->text) : 0;
}
