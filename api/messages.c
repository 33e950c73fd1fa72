#include "api/messages.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define AS(name) " AS \"" name "\""
#define ABOUT(column) column AS("about." column)
#define QUOTA(key) "quota_" key AS("quota." key)

// clang-format off
#define SELECT_VOLUME                                                                              \
    "SELECT pool, size_bytes, thick, nullif(qos, '{}') AS qos, policy_id AS policy, revision,"     \
    " fill_from AS source, state <> 'creating' AS has_data,"                                       \
    ABOUT("tenant_id") "," ABOUT("name") "," ABOUT("labels") ","                                   \
    ABOUT("created_at") "," ABOUT("source_id") "," ABOUT("deleted_name") ","                       \
    ABOUT("deleted_at") "," ABOUT("purge_at") " FROM volumes WHERE id = $1"

/* A column is named as its field, and NULL leaves the field out. */
static const struct kind {
    const char *id_kind, *collection, *select_fields;
} kinds[] = {
    {"vol", "volumes", SELECT_VOLUME},
    {"snp", "snapshots", SELECT_VOLUME},
    {"ses", "sessions",
     "SELECT tenant_id AS tenant," ABOUT("host_id") ", h.name" AS("about.host") ","
     ABOUT("protocol") "," ABOUT("dedicated") ", s.created_at" AS("about.created_at")
     " FROM sessions s LEFT JOIN hosts h ON h.id = host_id WHERE s.id = $1"},
    {"att", "attachments",
     "SELECT session_id AS session, volume_id AS volume, mode, device_id," ABOUT("name") ","
     ABOUT("created_at") " FROM attachments WHERE id = $1"},
    {"ten", "tenants",
     "SELECT qos, policy_id AS policy," QUOTA("capacity_bytes") "," QUOTA("volumes") ","
     QUOTA("snapshots") "," QUOTA("sessions") "," QUOTA("queue_pairs") ","
     QUOTA("memory_regions") "," QUOTA("pinned_bytes") "," ABOUT("name") "," ABOUT("state") ","
     ABOUT("labels") "," ABOUT("requests_per_second") "," ABOUT("keep_deleted_seconds") ","
     ABOUT("created_at") " FROM tenants WHERE id = $1"},
    {"qos", "policies",
     "SELECT qos," ABOUT("name") "," ABOUT("created_at") " FROM qos_policies WHERE id = $1"},
    {"pol", "pools",
     "SELECT name, capacity," ABOUT("overcommit_percent") " FROM pool_capacities WHERE id = $1"},
};
// clang-format on

static const struct kind *kind_of(const char *id)
{
    const struct kind *kind = kinds;

    while (!id_is_valid(id, kind->id_kind)) {
        kind++;
        assert(kind < kinds + ARRAY_COUNT(kinds));
    }
    return kind;
}

const char *message_collection(const char *id)
{
    return kind_of(id)->collection;
}

static json_t *field_at(sqlite3_stmt *row, int column)
{
    const char *name = sqlite3_column_name(row, column);

    if (strcmp(name, "thick") == 0 || strcmp(name, "has_data") == 0)
        return json_boolean(sqlite3_column_int(row, column));
    if (sqlite3_column_type(row, column) == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(row, column));
    if (strcmp(name, "qos") == 0 || strcmp(name, "capacity") == 0)
        return json_loads(sql_text(row, column), 0, NULL);
    return json_string(sql_text(row, column));
}

/* Takes over the value. */
static int set_field(json_t *object, const char *path, json_t *value)
{
    const char *dot = strchr(path, '.');

    if (dot && !json_object_getn(object, path, dot - path))
        json_object_setn_new(object, path, dot - path, json_object());
    if (dot)
        object = json_object_getn(object, path, dot - path);
    return json_object_set_new(object, dot ? dot + 1 : path, value) < 0 ? -ENOMEM : 0;
}

static int add_fields(sqlite3 *db, const char *id, json_t *message)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row, kind_of(id)->select_fields, SQL_TEXT(id));

    for (int column = 0; r == 0 && column < sqlite3_column_count(row); column++) {
        if (sqlite3_column_type(row, column) != SQLITE_NULL)
            r = set_field(message, sqlite3_column_name(row, column), field_at(row, column));
    }
    return r == -ENOENT ? -EUCLEAN : r;
}

int message_for(sqlite3 *db, const char *id, struct change *change, json_t **message)
{
    json_auto_t *built = NULL;
    int r = change_find(db, id, change);

    if (r == 0)
        r = change_start_message(db, change, &built);
    if (r == 0 && !change->deleted)
        r = add_fields(db, id, built);
    if (r == 0)
        *message = json_incref(built);
    return r;
}
