#include "api/catalog/sessions.h"

static const struct table table = {
    "sessions", "s", &session_type,
    .derived =
        (const struct field_sql[]){{"host", "(SELECT name FROM hosts WHERE id = s.host_id)"}, {0}}};

const struct paged_list session_list = {&table, "s.id", "tenant_id = $3"};

int sessions_load(struct sql_db *db, const char *id, struct session *session)
{
    return table_load(db, &table, session, "WHERE id = $1", SQL_TEXT(id));
}

int sessions_load_ended_by(struct sql_db *db, const char *attachment_id, struct session *session)
{
    return table_load(db, &table, session, "WHERE ended_by = $1", SQL_TEXT(attachment_id));
}

int sessions_find_shared(struct sql_db *db, const struct session *wanted, char id[ID_SIZE])
{
    return catalog_get_id(db, id,
                          "SELECT id FROM sessions WHERE tenant_id = $1 AND host_id = $2"
                          " AND node_id = $3 AND shared_pool = $4 AND protocol = $5"
                          " AND NOT dedicated AND state <> 'ending'",
                          SQL_TEXT(wanted->tenant_id), SQL_TEXT(wanted->host_id),
                          SQL_TEXT(wanted->node_id), SQL_TEXT(wanted->shared_pool),
                          SQL_TEXT(protocol_names[wanted->protocol]));
}

int sessions_list_in_pool(struct sql_db *db, const char *tenant_id, const char *node_id,
                          const char *shared_pool, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT id FROM sessions WHERE tenant_id = $1 AND node_id = $2 AND shared_pool = $3",
        SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(shared_pool));
}

int sessions_exist_on_host(struct sql_db *db, const char *host_id, const char *tenant_id,
                           enum protocol_trait trait)
{
    const struct choice_set protocols =
        choice_set(protocol_names, trait ? protocols_with(trait) : ~0U);

    return catalog_has_row(db,
                           "SELECT 1 FROM sessions WHERE host_id = $1"
                           " AND ($2 IS NULL OR tenant_id = $2) AND " IS_AMONG("protocol", "$3"),
                           SQL_TEXT(host_id), SQL_TEXT(tenant_id), SQL_TEXT(protocols.text));
}

int sessions_count(struct sql_db *db, const char *tenant_id, uint64_t *count)
{
    return sql_get_count(db, count, "SELECT count(*) FROM sessions WHERE tenant_id = $1",
                         SQL_TEXT(tenant_id));
}

int sessions_insert(struct sql_db *db, const struct session *session)
{
    return table_insert(db, &table, session);
}

int sessions_update(struct sql_db *db, const struct session *old, const struct session *new)
{
    return table_update(db, &table, old, new);
}

int sessions_set_state(struct sql_db *db, const char *id, enum session_state state)
{
    return table_set_state(db, &table, id, state);
}

int sessions_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM sessions WHERE id = $1", SQL_TEXT(id));
}

int sessions_take_device_id(struct sql_db *db, const char *id, unsigned most, uint64_t *device_id)
{
    return sql_get_count(db, device_id,
                         "UPDATE sessions SET last_device_id = last_device_id + 1"
                         " WHERE id = $1 AND last_device_id < $2"
                         " AND (SELECT count(*) FROM attachments WHERE session_id = $1) < $3"
                         " RETURNING last_device_id",
                         SQL_TEXT(id), SQL_INT(UINT32_MAX), SQL_INT(most));
}

int sessions_note_secret(struct sql_db *db, const char *id, uint64_t generation)
{
    return sql_run(
        db, "UPDATE sessions SET secret_generation = $2 WHERE id = $1 AND secret_generation < $2",
        SQL_TEXT(id), SQL_INT(generation));
}

int sessions_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption,
                        LIST("DELETE FROM sessions WHERE node_id = $1 OR id IN " RELEASED));
}

// clang-format off
int sessions_adopt(struct sql_db *db, const struct adoption *adoption)
{
    static const struct field_sql values[] = {
        {"host_id", "(SELECT h.id FROM hosts h WHERE h.name = " MESSAGE_ABOUT("host") ")"},
        {"node_id", "$1"},
        {"state", "CASE WHEN o.id IN (SELECT " MESSAGE("session")
                  " FROM node_objects WHERE kind = 'att') THEN 'active' ELSE 'ending' END"},
        /* The node has forgotten the device IDs of attachments that have gone, and a stale device
         * may still have one. Each took a generation, so none is above the node's generation. */
        {"last_device_id", "CASE WHEN $3 < 4294967295 THEN $3 ELSE 4294967295 END"},
        {0},
    };

    return adoption_insert(db, adoption, &(struct adopted_rows){
        &table, "WHERE o.kind = 'ses' AND " MESSAGE("tenant") " IN (SELECT id FROM tenants)",
        .values = values});
}
// clang-format on
