#include "api/lifecycle.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "api/admission.h"
#include "api/catalog.h"

struct kind {
    const char *id_kind;
    const char *collection;
    /* Each statement takes the object's ID. */
    const char *select_fields;                  /* for its message, named as in the node protocol */
    const char *select_unconfirmed;             /* has a row while its creation can be undone */
    const char *mark_deleting;                  /* returns its node, unless it was marked already */
    const char *const *after_created;           /* ends with NULL; optional */
    int (*remove)(sqlite3 *db, const char *id); /* optional */
};

static int release_charge(sqlite3 *db, const char *volume_id)
{
    return sql_run(db,
                   "UPDATE tenants SET used_volumes = used_volumes - 1,"
                   " used_capacity_bytes = used_capacity_bytes - v.size_bytes FROM volumes AS v"
                   " WHERE v.id = $1 AND v.name IS NOT NULL AND tenants.id = v.tenant_id",
                   SQL_TEXT(volume_id));
}

static int remove_volume(sqlite3 *db, const char *id)
{
    char tenant_id[ID_SIZE];
    int r = release_charge(db, id);

    if (r == 0)
        r = catalog_get_id(db, tenant_id, "DELETE FROM volumes WHERE id = $1 RETURNING tenant_id",
                           SQL_TEXT(id));
    return r < 0 ? r : admission_release(db, tenant_id);
}

static int remove_session(sqlite3 *db, const char *id)
{
    char host_id[ID_SIZE];
    int r = catalog_get_id(db, host_id, "DELETE FROM sessions WHERE id = $1 RETURNING host_id",
                           SQL_TEXT(id));

    if (r < 0)
        return r;
    return sql_run(db,
                   "DELETE FROM hosts WHERE id = $1 AND NOT registered"
                   " AND NOT EXISTS (SELECT 1 FROM sessions WHERE host_id = $1)",
                   SQL_TEXT(host_id));
}

static int remove_attachment(sqlite3 *db, const char *id)
{
    char session_id[ID_SIZE], node_id[ID_SIZE];
    int r = catalog_get_id(
        db, session_id, "DELETE FROM attachments WHERE id = $1 RETURNING session_id", SQL_TEXT(id));

    if (r < 0)
        return r;
    r = catalog_get_id(db, node_id,
                       "UPDATE sessions SET state = 'ending', ended_by = $2 WHERE id = $1"
                       " AND NOT EXISTS (SELECT 1 FROM attachments WHERE session_id = $1)"
                       " RETURNING node_id",
                       SQL_TEXT(session_id), SQL_TEXT(id));
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return change_record_tombstone(db, node_id, session_id);
}

static const char *const after_volume_created[] = {
    "UPDATE volumes SET state = 'available' WHERE id = $1",
    NULL,
};

static const char *const after_session_created[] = {
    "UPDATE sessions SET state = 'active' WHERE id = $1",
    NULL,
};

/* An operator's attach registers the host and allows the tenant only now that it has succeeded. */
static const char *const after_attachment_created[] = {
    "UPDATE attachments SET state = 'attached' WHERE id = $1",

    "UPDATE hosts SET registered = TRUE WHERE id = (SELECT host_id FROM attachments WHERE id = $1)",

    ("INSERT INTO host_tenants (host_id, tenant_id) SELECT s.host_id, s.tenant_id"
     " FROM attachments a JOIN sessions s ON s.id = a.session_id WHERE a.id = $1"
     " AND s.host_id IS NOT NULL ON CONFLICT DO NOTHING"),
    NULL,
};

static const struct kind kinds[] = {
    {
        .id_kind = "vol",
        .collection = "volumes",
        .select_fields = "SELECT pool, size_bytes, nullif(qos, '{}') AS qos, policy_id AS policy"
                         " FROM volumes WHERE id = $1",
        .select_unconfirmed = "SELECT 1 FROM volumes WHERE id = $1 AND state = 'creating'",
        .mark_deleting = "UPDATE volumes SET state = 'deleting'"
                         " WHERE id = $1 AND state <> 'deleting' RETURNING node_id",
        .after_created = after_volume_created,
        .remove = remove_volume,
    },
    {
        .id_kind = "ses",
        .collection = "sessions",
        .select_fields = "SELECT tenant_id AS tenant FROM sessions WHERE id = $1",
        .after_created = after_session_created,
        .remove = remove_session,
    },
    {
        .id_kind = "att",
        .collection = "attachments",
        .select_fields = "SELECT session_id AS session, volume_id AS volume, mode, device_id"
                         " FROM attachments WHERE id = $1",
        .select_unconfirmed = "SELECT 1 FROM attachments WHERE id = $1 AND state = 'attaching'",
        .mark_deleting = "UPDATE attachments SET state = 'detaching'"
                         " WHERE id = $1 AND state <> 'detaching'"
                         " RETURNING (SELECT node_id FROM volumes WHERE volumes.id = volume_id)",
        .after_created = after_attachment_created,
        .remove = remove_attachment,
    },
    {
        .id_kind = "ten",
        .collection = "tenants",
        .select_fields =
            "SELECT qos, policy_id AS policy, '{\"capacity_bytes\":' || quota_capacity_bytes"
            " || ',\"sessions\":' || quota_sessions || ',\"queue_pairs\":' || quota_queue_pairs"
            " || ',\"memory_regions\":' || quota_memory_regions"
            " || ',\"pinned_bytes\":' || quota_pinned_bytes || '}' AS quota"
            " FROM tenants WHERE id = $1",
    },
    {
        .id_kind = "qos",
        .collection = "policies",
        .select_fields = "SELECT qos FROM qos_policies WHERE id = $1",
    },
    {
        .id_kind = "pol",
        .collection = "pools",
        .select_fields = "SELECT name, capacity FROM pool_capacities WHERE id = $1",
    },
};

static const struct kind *kind_of(const char *id)
{
    const struct kind *kind = kinds;

    while (!id_is_valid(id, kind->id_kind)) {
        kind++;
        assert(kind < kinds + ARRAY_COUNT(kinds));
    }
    return kind;
}

const char *lifecycle_collection(const char *id)
{
    return kind_of(id)->collection;
}

int lifecycle_prerequisite(sqlite3 *db, const char *id, char prerequisite_id[ID_SIZE])
{
    return catalog_get_id(
        db, prerequisite_id,
        "SELECT session_id FROM attachments WHERE id = $1 AND state = 'attaching'", SQL_TEXT(id));
}

int lifecycle_ended_session(sqlite3 *db, const char *attachment_id, char session_id[ID_SIZE])
{
    return catalog_get_id(db, session_id, "SELECT id FROM sessions WHERE ended_by = $1",
                          SQL_TEXT(attachment_id));
}

static json_t *field_at(sqlite3_stmt *row, int column)
{
    const char *name = sqlite3_column_name(row, column);

    if (sqlite3_column_type(row, column) == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(row, column));
    if (strcmp(name, "qos") == 0 || strcmp(name, "quota") == 0 || strcmp(name, "capacity") == 0)
        return json_loads(sql_text(row, column), 0, NULL);
    return json_string(sql_text(row, column));
}

static int add_fields(sqlite3 *db, const char *id, json_t *message)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row, kind_of(id)->select_fields, SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? -EUCLEAN : r;
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        if (sqlite3_column_type(row, column) != SQLITE_NULL &&
            json_object_set_new(message, sqlite3_column_name(row, column), field_at(row, column)) <
                0)
            return -ENOMEM;
    }
    return 0;
}

int lifecycle_next_message(sqlite3 *db, const char *id, struct change *change, json_t **message)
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

int lifecycle_confirm(sqlite3 *db, const struct change *change)
{
    const struct kind *kind = kind_of(change->object_id);
    int r = change_remove(db, change);

    if (r <= 0)
        return r;
    if (change->deleted)
        return kind->remove ? kind->remove(db, change->object_id) : 0;
    r = 0;
    for (const char *const *sql = kind->after_created; r == 0 && sql && *sql; sql++)
        r = sql_run(db, *sql, SQL_TEXT(change->object_id));
    return r;
}

int lifecycle_delete(sqlite3 *db, const char *id)
{
    char node_id[ID_SIZE];
    int r = catalog_get_id(db, node_id, kind_of(id)->mark_deleting, SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return change_record_tombstone(db, node_id, id);
}

static int disown_volume(sqlite3 *db, const char *id)
{
    int r = release_charge(db, id);

    return r < 0 ? r
                 : sql_run(db, "UPDATE volumes SET name = NULL, policy_id = NULL WHERE id = $1",
                           SQL_TEXT(id));
}

/* A session is undone by the removal of its last attachment, and a change of settings never is. */
int lifecycle_undo(sqlite3 *db, const char *id)
{
    const char *select_unconfirmed = kind_of(id)->select_unconfirmed;
    int r = select_unconfirmed ? catalog_has_row(db, select_unconfirmed, SQL_TEXT(id)) : 0;

    if (r <= 0)
        return r;
    if (id_is_valid(id, "vol"))
        r = disown_volume(db, id);
    return r < 0 ? r : lifecycle_delete(db, id);
}
