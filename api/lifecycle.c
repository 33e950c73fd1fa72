#include "api/lifecycle.h"

#include <errno.h>

#include "api/admission.h"
#include "api/charges.h"

struct kind {
    const char *id_kind;
    /* Each statement takes the object's ID. */
    const char *select_unconfirmed;     /* has a row while its creation can be undone */
    const char *mark_deleting;          /* returns its node, unless it was marked already */
    const char *const *after_confirmed; /* ends with NULL */
    int (*remove)(sqlite3 *db, const char *id);
};

static int remove_volume(sqlite3 *db, const char *id)
{
    char tenant_id[ID_SIZE];
    int r = charges_release(db, id);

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

static const char *const after_volume_confirmed[] = {
    ("UPDATE volumes SET state = 'available', fill_from = NULL, percent = NULL"
     " WHERE id = $1 AND state <> 'deleted'"),
    "DELETE FROM growths WHERE id = $1",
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

#define STORED_KIND(kind)                                                                          \
    {                                                                                              \
        .id_kind = (kind),                                                                         \
        .select_unconfirmed = "SELECT 1 FROM volumes WHERE id = $1 AND state = 'creating'",        \
        .mark_deleting = "UPDATE volumes SET state = 'deleting', fill_from = NULL, percent = NULL" \
                         " WHERE id = $1 AND state <> 'deleting' RETURNING node_id",               \
        .after_confirmed = after_volume_confirmed, .remove = remove_volume,                        \
    }

static const struct kind kinds[] = {
    STORED_KIND("vol"),
    STORED_KIND("snp"),
    {
        .id_kind = "ses",
        .after_confirmed = after_session_created,
        .remove = remove_session,
    },
    {
        .id_kind = "att",
        .select_unconfirmed = "SELECT 1 FROM attachments WHERE id = $1 AND state = 'attaching'",
        .mark_deleting = "UPDATE attachments SET state = 'detaching'"
                         " WHERE id = $1 AND state <> 'detaching'"
                         " RETURNING (SELECT node_id FROM volumes WHERE volumes.id = volume_id)",
        .after_confirmed = after_attachment_created,
        .remove = remove_attachment,
    },
};

/* NULL for an object without states. */
static const struct kind *kind_of(const char *id)
{
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        if (id_is_valid(id, kinds[i].id_kind))
            return &kinds[i];
    }
    return NULL;
}

/* The node needs a volume's tenant only so that a restored catalog can adopt the volume. */
int lifecycle_prerequisite(sqlite3 *db, const char *id, char prerequisite_id[ID_SIZE])
{
    return catalog_get_id(
        db, prerequisite_id,
        "SELECT object_id FROM changes WHERE NOT deleted AND object_id IN ("
        " SELECT session_id FROM attachments WHERE id = $1 AND state = 'attaching'"
        " UNION ALL SELECT v.id FROM attachments a JOIN volumes v ON v.id = a.volume_id"
        "  WHERE a.id = $1 AND a.state = 'attaching' AND v.state = 'available'"
        " UNION ALL SELECT fill_from FROM volumes WHERE id = $1"
        " UNION ALL SELECT tenant_id FROM volumes WHERE id = $1 AND state = 'creating')",
        SQL_TEXT(id));
}

int lifecycle_ended_session(sqlite3 *db, const char *attachment_id, char session_id[ID_SIZE])
{
    return catalog_get_id(db, session_id, "SELECT id FROM sessions WHERE ended_by = $1",
                          SQL_TEXT(attachment_id));
}

int lifecycle_note_progress(sqlite3 *db, const char *id, int percent)
{
    return sql_run(db, "UPDATE volumes SET percent = $2 WHERE id = $1 AND fill_from IS NOT NULL",
                   SQL_TEXT(id), SQL_INT(percent));
}

int lifecycle_confirm(sqlite3 *db, const struct change *change)
{
    const struct kind *kind = kind_of(change->object_id);
    int r = change_remove(db, change);

    if (r <= 0 || !kind)
        return MIN(r, 0);
    if (!change->deleted)
        return sql_run_each(db, kind->after_confirmed, SQL_TEXT(change->object_id));
    /* A check gives tombstones to what only the node has. */
    r = kind->remove(db, change->object_id);
    return r == -ENOENT ? 0 : r;
}

int lifecycle_delete(sqlite3 *db, const char *id)
{
    char node_id[ID_SIZE];
    int r = catalog_get_id(db, node_id, kind_of(id)->mark_deleting, SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return change_record_tombstone(db, node_id, id);
}

/* A session is undone by the removal of its last attachment, and a change of settings never is. */
int lifecycle_undo_creation(sqlite3 *db, const char *id)
{
    const struct kind *kind = kind_of(id);
    int r = kind && kind->select_unconfirmed
                ? catalog_has_row(db, kind->select_unconfirmed, SQL_TEXT(id))
                : 0;

    if (r <= 0)
        return r;
    r = charges_release(db, id);
    if (r == 0)
        r = sql_run(db, "UPDATE volumes SET name = NULL, policy_id = NULL WHERE id = $1",
                    SQL_TEXT(id));
    if (r == 0)
        r = lifecycle_delete(db, id);
    return r < 0 ? r : 1;
}

static int undo_growth(sqlite3 *db, const char *id)
{
    static const char *const steps[] = {
        ("UPDATE volumes SET size_bytes = g.size_bytes, qos = g.qos, policy_id = g.policy_id,"
         " labels = g.labels, name = CASE WHEN EXISTS (SELECT 1 FROM volumes o"
         "  WHERE o.tenant_id = volumes.tenant_id AND o.kind = 'volume' AND o.name = g.name)"
         " THEN volumes.name ELSE g.name END"
         " FROM growths AS g WHERE g.id = $1 AND volumes.id = $1"),
        "DELETE FROM growths WHERE id = $1",
        NULL,
    };
    char tenant_id[ID_SIZE];
    uint64_t added_bytes;
    int r =
        sql_get_count(db, &added_bytes,
                      "SELECT v.size_bytes - g.size_bytes FROM volumes v JOIN growths g USING (id)"
                      " WHERE id = $1",
                      SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = charges_add(db, id, 0, -(int64_t)added_bytes);
    if (r == 0)
        r = sql_run_each(db, steps, SQL_TEXT(id));
    if (r == 0)
        r = catalog_get_id(db, tenant_id, "SELECT tenant_id FROM volumes WHERE id = $1",
                           SQL_TEXT(id));
    return r < 0 ? r : admission_recount(db, tenant_id);
}

/* The state stays until the node has confirmed the undo, after which no late message can roll back
 * what has been written since. */
int lifecycle_undo_change(sqlite3 *db, const char *id, const char *code)
{
    char node_id[ID_SIZE];
    int r = catalog_get_id(db, node_id,
                           "UPDATE volumes SET last_failure = $2, fill_from = NULL, percent = NULL"
                           " WHERE id = $1 AND state IN ('growing', 'rolling_back')"
                           " AND last_failure IS NULL RETURNING node_id",
                           SQL_TEXT(id), SQL_TEXT(code));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = undo_growth(db, id);
    if (r == 0)
        r = change_record(db, node_id, id);
    return r < 0 ? r : 1;
}
