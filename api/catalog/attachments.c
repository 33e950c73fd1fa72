#include "api/catalog/attachments.h"

#define HOST_NAME "(SELECT name FROM hosts WHERE id = a.host_id)"

static const struct table plain = {"attachments", "a", .type = &attachment_type};
static const struct table named = {"attachments", "a", &attachment_type,
                                   .derived = (const struct field_sql[]){{"host", HOST_NAME}, {0}}};
static const struct table whole = {
    "attachments", "a", &attachment_type,
    .joins = "JOIN volumes v ON v.id = a.volume_id JOIN sessions s ON s.id = a.session_id",
    .derived = (const struct field_sql[]){
        {"host", HOST_NAME},
        {"tenant_id", "s.tenant_id"},
        {"node_id", "s.node_id"},
        {"dedicated", "s.dedicated"},
        {"secret_generation", "s.secret_generation"},
        {"size_bytes", "coalesce(" VOLUME_BYTES_BEFORE_GROWTH ", v.size_bytes)"},
        {"health", VOLUME_HEALTH},
        {"term", "v.term"},
        {"is_confirmed", "a.state = 'attached'"},
        {0},
    }};

const struct paged_list attachment_list_of_volume = {&whole, "a.id", "a.volume_id = $3"};
const struct paged_list attachment_list_of_host = {&whole, "a.id", "a.host_id = $3"};

int attachments_load(struct sql_db *db, const char *id, struct attachment *attachment)
{
    return table_load(db, &whole, attachment, "WHERE a.id = $1", SQL_TEXT(id));
}

int attachments_load_stored(struct sql_db *db, const char *id, struct attachment *attachment)
{
    return table_load(db, &plain, attachment, "WHERE id = $1", SQL_TEXT(id));
}

int attachments_load_named(struct sql_db *db, const char *volume_id, const char *host_id,
                           const char *name, struct attachment *attachment)
{
    char id[ID_SIZE];

    return catalog_get_id(
               db, id,
               "SELECT id FROM attachments WHERE volume_id = $1 AND (host_id = $2 OR name = $3)",
               SQL_TEXT(volume_id), SQL_TEXT(host_id), SQL_TEXT(name))
               ?: attachments_load(db, id, attachment);
}

int attachments_select_of_volume(struct sql_db *db, const char *volume_id, bool only_writers,
                                 struct records *attachments)
{
    return table_select(db, &named, attachments,
                        "WHERE volume_id = $1 AND (mode <> 'ro' OR NOT $2) ORDER BY a.id",
                        SQL_TEXT(volume_id), SQL_BOOL(only_writers));
}

#define OF_NAMES                                                                                   \
    "WHERE volume_id IN (SELECT id FROM volumes WHERE tenant_id = $1"                              \
    " AND kind = 'volume' AND name BETWEEN $2 AND $3)"

int attachments_select_of_names(struct sql_db *db, const char *tenant_id, const char *first_name,
                                const char *last_name, struct records *attachments)
{
    return table_select(db, &named, attachments, OF_NAMES " ORDER BY a.id", SQL_TEXT(tenant_id),
                        SQL_TEXT(first_name), SQL_TEXT(last_name));
}

int attachments_exceed_in_names(struct sql_db *db, const char *tenant_id, const char *first_name,
                                const char *last_name, unsigned most)
{
    return catalog_has_row(db, "SELECT 1 FROM attachments " OF_NAMES " LIMIT 1 OFFSET $4",
                           SQL_TEXT(tenant_id), SQL_TEXT(first_name), SQL_TEXT(last_name),
                           SQL_INT(most));
}

int attachments_list_of_volume(struct sql_db *db, const char *volume_id, const char *host,
                               json_t **ids)
{
    return catalog_get_ids(db, ids,
                           "SELECT a.id FROM attachments a LEFT JOIN hosts h ON h.id = host_id"
                           " WHERE volume_id = $1 AND ($2 IS NULL OR $2 IN (h.id, h.name))",
                           SQL_TEXT(volume_id), SQL_TEXT(host));
}

int attachments_list_on_node(struct sql_db *db, const char *node_id, json_t **ids)
{
    return catalog_get_ids(
        db, ids,
        "SELECT a.id FROM attachments a JOIN sessions s ON s.id = session_id WHERE node_id = $1",
        SQL_TEXT(node_id));
}

int attachments_count(struct sql_db *db, const char *volume_id, uint64_t *count)
{
    return sql_get_count(db, count, "SELECT count(*) FROM attachments WHERE volume_id = $1",
                         SQL_TEXT(volume_id));
}

int attachments_exist_in_session(struct sql_db *db, const char *session_id)
{
    return catalog_has_row(db, "SELECT 1 FROM attachments WHERE session_id = $1 LIMIT 1",
                           SQL_TEXT(session_id));
}

int attachments_exist_in_pool(struct sql_db *db, const char *node_id, const char *pool)
{
    return catalog_has_row(db,
                           "SELECT 1 FROM attachments JOIN volumes v ON v.id = volume_id"
                           " WHERE v.node_id = $1 AND v.pool = $2 LIMIT 1",
                           SQL_TEXT(node_id), SQL_TEXT(pool));
}

int attachments_insert(struct sql_db *db, const struct attachment *attachment)
{
    return table_insert(db, &plain, attachment);
}

int attachments_update(struct sql_db *db, const struct attachment *old,
                       const struct attachment *new)
{
    return table_update(db, &plain, old, new);
}

int attachments_set_state(struct sql_db *db, const char *id, enum attachment_state state)
{
    return table_set_state(db, &plain, id, state);
}

int attachments_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM attachments WHERE id = $1", SQL_TEXT(id));
}

int attachments_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption)
{
    static const char *const steps[] = {
        ("DELETE FROM attachments WHERE session_id IN " RELEASED),
        "DELETE FROM attachments WHERE volume_id IN (SELECT id FROM node_objects)",
        "DELETE FROM attachments WHERE session_id IN (SELECT id FROM sessions WHERE node_id = $1)",
        NULL,
    };

    return adoption_run(db, adoption, steps);
}

int attachments_adopt(struct sql_db *db, const struct adoption *adoption)
{
    static const struct field_sql values[] = {
        {"host_id", "s.host_id"}, {"protocol", "s.protocol"}, {"state", "'attached'"}, {0}};
    const struct adopted_rows rows = {
        &plain, "JOIN sessions s ON s.id = " MESSAGE("session") " WHERE o.kind = 'att'",
        .values = values};

    return adoption_insert(db, adoption, &rows);
}
