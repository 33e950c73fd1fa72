#include "api/core/lifecycle.h"

#include <errno.h>

#include "api/core/node_shares.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/ops/moves.h"

struct kind {
    const char *id_kind;
    bool is_stored;
    /* Each statement takes the object's ID. */
    const char *select_unconfirmed;     /* has a row while its creation can be undone */
    const char *mark_deleting;          /* returns its node, unless it was marked already */
    const char *const *after_confirmed; /* ends with NULL */
    int (*remove)(struct sql_db *db, const char *id);
};

static int remove_volume(struct sql_db *db, const char *id)
{
    char tenant_id[ID_SIZE];
    int r = charges_release(db, id);

    if (r == 0)
        r = catalog_get_id(db, tenant_id, "DELETE FROM volumes WHERE id = $1 RETURNING tenant_id",
                           SQL_TEXT(id));
    return r < 0 ? r : admission_release(db, tenant_id);
}

static int remove_session(struct sql_db *db, const char *id)
{
    char host_id[ID_SIZE];
    int r =
        shares_leave(db, id)
            ?: catalog_get_id(db, host_id, "DELETE FROM sessions WHERE id = $1 RETURNING host_id",
                              SQL_TEXT(id));

    if (r < 0)
        return r;
    return sql_run(db,
                   "DELETE FROM hosts WHERE id = $1 AND NOT registered"
                   " AND NOT EXISTS (SELECT 1 FROM sessions WHERE host_id = $1)",
                   SQL_TEXT(host_id));
}

static int remove_attachment(struct sql_db *db, const char *id)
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
     " WHERE id = $1 AND state NOT IN ('deleted', 'moving', 'lost')"),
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
        .id_kind = (kind), .is_stored = true,                                                      \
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

/* Each selects, for the object $1 on the node $2, what that node needs first. */
// clang-format off
static const struct {
    const char *id_kind, *select;
} needs[] = {
    /* A volume that has been handed over is fenced only once its new node has taken it. */
    {"att", "SELECT session_id FROM attachments WHERE id = $1 AND state <> 'detaching'"
            " UNION ALL SELECT v.id FROM attachments a JOIN volumes v ON v.id = a.volume_id"
            " WHERE a.id = $1 AND (v.term > 0 OR (a.state = 'attaching' AND v.state = 'available'))"},
    {"ses", "SELECT s.tenant_id FROM sessions s JOIN shares USING (tenant_id, node_id)"
            " WHERE id = $1 AND state = 'starting' AND share IS NOT NULL"},
    {"ten", "SELECT policy_id FROM tenants WHERE id = $1"},
    /* The node needs a volume's tenant only so that a restored catalog can adopt the volume. */
    {NULL,  "SELECT fill_from FROM volumes WHERE id = $1"
            " UNION ALL SELECT policy_id FROM volumes WHERE id = $1 AND state <> 'deleting'"
            " UNION ALL SELECT tenant_id FROM volumes WHERE id = $1"
            " AND (state = 'creating' OR (term > 0 AND state <> 'deleting'))"},
};
// clang-format on

static int find_needed(struct sql_db *db, const struct change *change, struct change *first)
{
    json_auto_t *ids = NULL;
    size_t kind = 0;

    while (needs[kind].id_kind && !id_is_valid(change->object_id, needs[kind].id_kind))
        kind++;
    int r = catalog_get_ids(db, &ids, needs[kind].select, SQL_TEXT(change->object_id));
    for_each_id (id, ids) {
        int found = r < 0 ? r : change_find(db, change->node_id, id, first);

        if (found != -ENOENT && (found < 0 || !first->deleted))
            return found;
    }
    *first = (struct change){0};
    return r ?: -ENOENT;
}

/* A node that answers, and reaches the pool, gives a volume up before the next takes it, and its
 * sessions before that. */
static int find_release(struct sql_db *db, const struct change *change, struct change *first)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    const char *id = change->object_id;

    if (!id_is_valid(id, "vol") && !id_is_valid(id, "snp"))
        return -ENOENT;
    int r =
        sql_get(db, &row,
                change->leftover
                    ? "SELECT node_id, object_id FROM changes WHERE node_id = $2 AND leftover > 0"
                      " AND object_id > 'ses' AND object_id < 'set' LIMIT 1"
                    : "SELECT node_id, object_id FROM changes JOIN nodes n ON n.id = node_id"
                      " WHERE object_id = $1 AND leftover = $3 AND reachable AND EXISTS (SELECT 1 "
                      "FROM pools p"
                      " WHERE p.node_id = n.id AND p.name = (SELECT pool FROM volumes WHERE id = "
                      "$1) AND health = 'ok') LIMIT 1",
                SQL_TEXT(id), SQL_TEXT(change->node_id), SQL_INT(LEFTOVER_RECORD));
    return r ?: change_find(db, sql_text(row, 0), sql_text(row, 1), first);
}

int lifecycle_prerequisite(struct sql_db *db, const struct change *change, struct change *first)
{
    int r = find_release(db, change, first);

    return r == -ENOENT && !change->leftover ? find_needed(db, change, first) : r;
}

int lifecycle_ended_session(struct sql_db *db, const char *attachment_id, char session_id[ID_SIZE])
{
    return catalog_get_id(db, session_id, "SELECT id FROM sessions WHERE ended_by = $1",
                          SQL_TEXT(attachment_id));
}

int lifecycle_note_progress(struct sql_db *db, const char *id, int percent)
{
    return sql_run(db, "UPDATE volumes SET percent = $2 WHERE id = $1 AND fill_from IS NOT NULL",
                   SQL_TEXT(id), SQL_INT(percent));
}

int lifecycle_confirm(struct sql_db *db, const struct change *change, const json_t *reply)
{
    const char *id = change->object_id;
    const struct kind *kind = kind_of(id);
    int r = change_remove(db, change);

    if (r > 0 && id_is_valid(id, "ten"))
        return shares_confirm(db, id, change->node_id, json_object_get(reply, "demand"));
    if (r > 0 && id_is_valid(id, "pol"))
        return sql_run(db, "UPDATE pool_capacities SET is_abandoning = FALSE WHERE id = $1",
                       SQL_TEXT(id));
    if (r <= 0 || !kind || change->leftover)
        return MIN(r, 0);
    if (!change->deleted)
        return (kind->is_stored ? moves_end_if_copied(db, id) : 0)
                   ?: sql_run_each(db, kind->after_confirmed, SQL_TEXT(id));
    /* A check gives tombstones to what only the node has. */
    r = kind->remove(db, id);
    return r == -ENOENT ? 0 : r;
}

int lifecycle_delete(struct sql_db *db, const char *id)
{
    const struct kind *kind = kind_of(id);
    char node_id[ID_SIZE];
    int r = (kind->is_stored ? moves_end(db, id) : 0)
                ?: catalog_get_id(db, node_id, kind->mark_deleting, SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return change_record_tombstone(db, node_id, id);
}

/* A session is undone by the removal of its last attachment, and a change of settings never is. */
int lifecycle_undo_creation(struct sql_db *db, const char *id)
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

static int undo_growth(struct sql_db *db, const char *id)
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
int lifecycle_undo_change(struct sql_db *db, const char *id, const char *code)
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
