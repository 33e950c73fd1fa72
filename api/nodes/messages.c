#include "api/nodes/messages.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "model/nvme_names.h"

#define AS(name) " AS \"" name "\""
#define ABOUT(column) column AS("about." column)
#define IS_NVME "protocol = '" NVME_PROTOCOL_NAME "'"
#define QUOTA(key) "quota_" key AS("quota." key)

// clang-format off
#define SPEAKS(version) "(SELECT protocol FROM nodes WHERE id = $2) >= " version
#define COPIED_MOVE " FROM moves WHERE volume_id = $1 AND is_copied"
#define SELECT_VOLUME                                                                              \
    "SELECT pool, size_bytes, thick, nullif(qos, '{}') AS qos, policy_id AS policy, revision,"     \
    " fill_from AS source, state <> 'creating' AS has_data, block_bytes, nullif(term, 0) AS term," \
    " CASE WHEN state = 'lost' THEN TRUE END AS lost,"                                             \
    " (SELECT TRUE FROM ailing_volumes WHERE id = $1 AND node_id = $2 AND health = 'failed'"       \
    "  AND " SPEAKS("2") ") AS failed,"                                                            \
    " (SELECT size_bytes FROM growths WHERE id = $1 AND " SPEAKS("2") ") AS confirmed_bytes,"      \
    " (SELECT id" COPIED_MOVE ") AS move,"                                                         \
    " (SELECT from_pool" COPIED_MOVE " AND from_node_id = $2) AS previous_pool,"                   \
    ABOUT("tenant_id") "," ABOUT("name") "," ABOUT("labels") ","                                   \
    ABOUT("created_at") "," ABOUT("source_id") "," ABOUT("deleted_name") ","                       \
    ABOUT("deleted_at") "," ABOUT("purge_at") " FROM volumes WHERE id = $1"

/* A column is named as its field, and NULL leaves the field out. $2 is the node. */
static const struct kind {
    const char *id_kind, *collection, *select_fields;
} kinds[] = {
    {"vol", "volumes", SELECT_VOLUME},
    {"snp", "snapshots", SELECT_VOLUME},
    {"mov", "moves",
     "SELECT to_pool AS pool, size_bytes, thick, block_bytes, copied_bytes > 0 AS has_data"
     " FROM moves m JOIN volumes v ON v.id = volume_id WHERE m.id = $1"},
    {"ses", "sessions",
     "SELECT tenant_id AS tenant," ABOUT("host_id") ", h.name" AS("about.host") ","
     ABOUT("shared_pool") "," ABOUT("protocol") "," ABOUT("dedicated") ", s.created_at" AS("about.created_at")
     ", CASE WHEN " IS_NVME " THEN host_id END AS nvme_host,"
     " (SELECT nvme_access FROM host_tenants p"
     "  WHERE p.host_id = s.host_id AND p.tenant_id = s.tenant_id AND " IS_NVME ") AS nvme_access"
     " FROM sessions s LEFT JOIN hosts h ON h.id = host_id WHERE s.id = $1"},
    {"att", "attachments",
     "SELECT session_id AS session, volume_id AS volume, mode, device_id," ABOUT("name") ","
     ABOUT("created_at") ", (SELECT nullif(term, 0) FROM volumes WHERE id = volume_id) AS term"
     " FROM attachments WHERE id = $1"},
    {"ten", "tenants",
     "SELECT qos, policy_id AS policy," QUOTA("capacity_bytes") "," QUOTA("volumes") ","
     QUOTA("snapshots") "," QUOTA("sessions") "," QUOTA("queue_pairs") ","
     QUOTA("memory_regions") "," QUOTA("pinned_bytes") "," ABOUT("name") "," ABOUT("state") ","
     ABOUT("labels") "," ABOUT("requests_per_second") "," ABOUT("keep_deleted_seconds") ","
     ABOUT("created_at") ", (SELECT share FROM shares WHERE tenant_id = $1 AND node_id = $2) AS share"
     " FROM tenants WHERE id = $1"},
    {"qos", "policies",
     "SELECT qos," ABOUT("name") "," ABOUT("created_at") " FROM qos_policies WHERE id = $1"},
    {"pol", "pools",
     "SELECT name, capacity, CASE WHEN is_abandoning THEN TRUE END AS abandon,"
     ABOUT("overcommit_percent") " FROM pool_capacities WHERE id = $1"},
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

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static json_t *field_at(struct sql_row *row, int column)
{
    const char *name = sql_column_name(row, column);

    if (is_among(name, LIST("thick", "has_data", "lost", "failed", "abandon")))
        return json_boolean(sql_bool(row, column));
    if (sql_column_type(row, column) == SQL_TYPE_INT)
        return json_integer(sql_int(row, column));
    if (is_among(name, LIST("qos", "capacity", "share", "nvme_access")))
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

static int add_fields(struct sql_db *db, const struct change *change, json_t *message)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row, kind_of(change->object_id)->select_fields,
                    SQL_TEXT(change->object_id), SQL_TEXT(change->node_id));

    for (int column = 0; r == 0 && column < sql_column_count(row); column++) {
        if (sql_column_type(row, column) != SQL_TYPE_NULL)
            r = set_field(message, sql_column_name(row, column), field_at(row, column));
    }
    return r == -ENOENT ? -EUCLEAN : r;
}

/* Data that is to be gone is so in a shared pool too, whichever node has had it last. */
static int add_term(const struct change *change, json_t *message)
{
    const char *id = change->object_id;
    bool is_stored = id_is_valid(id, "vol") || id_is_valid(id, "snp") || id_is_valid(id, "mov");

    return is_stored && !change->leftover
               ? set_field(message, "term", json_integer(change->generation))
               : 0;
}

int message_for(struct sql_db *db, const struct change *change, json_t **message)
{
    return change_start_message(db, change, message)
               ?: change->deleted ? add_term(change, *message)
                                  : add_fields(db, change, *message);
}
