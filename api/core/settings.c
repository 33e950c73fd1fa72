#include "api/core/settings.h"

#include <string.h>

#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/core/node_shares.h"
#include "api/core/push.h"
#include "api/http/reply.h"

enum column {
    OWN,
    POLICY_ID,
    POLICY,
    SIZE,
    POLICY_NAME,
};

bool settings_are_empty(const struct settings *settings)
{
    return qos_is_empty(&settings->own) && !*settings->policy_id;
}

bool settings_are_equal(const struct settings *a, const struct settings *b)
{
    return memcmp(&a->own, &b->own, sizeof(a->own)) == 0 && strcmp(a->policy_id, b->policy_id) == 0;
}

int settings_read(struct request *request, struct json_fields *fields, struct settings *settings)
{
    const char *policy = NULL;

    qos_read(fields, "qos", &settings->own);
    json_field_string(fields, "qos_policy", JSON_OPTIONAL, NAME_MAX_BYTES, &policy);
    if (json_field_is_null(fields, "qos_policy"))
        *settings->policy_id = '\0';
    if (!policy)
        return 0;
    int r =
        catalog_get_id(request->db, settings->policy_id,
                       "SELECT id FROM qos_policies WHERE id = $1 OR name = $1", SQL_TEXT(policy));
    return r == -ENOENT ? refuse_missing(request, "QoS policy", policy) : r;
}

int settings_from_row(struct sql_row *row, int column, struct settings *settings)
{
    sql_copy_text(row, column + POLICY_ID, settings->policy_id, ID_SIZE);
    return qos_parse(sql_text(row, column + OWN), &settings->own);
}

int settings_resolve(struct sql_row *row, int column, struct qos *qos)
{
    return qos_resolve_stored(sql_text(row, column + POLICY), sql_text(row, column + OWN),
                              sql_int(row, column + SIZE), qos);
}

json_t *settings_render(json_t *object, struct sql_row *row, int column)
{
    json_auto_t *owned = object;
    struct qos effective;

    if (settings_resolve(row, column, &effective) < 0 ||
        json_object_update_new(object,
                               json_pack("{so ss? so}", "qos",
                                         json_loads(sql_text(row, column + OWN), 0, NULL),
                                         "qos_policy", sql_optional_text(row, column + POLICY_NAME),
                                         "effective_qos", qos_to_json(&effective))) < 0)
        return NULL;
    return json_incref(owned);
}

int settings_record_change(struct request *request, const char *id)
{
    int r = request->is_cluster ? 0 : node_require_local(&request->visit, NULL);

    if (r == 0 && !request->is_cluster)
        r = holders_add(request->db, request->visit.status.id, id);
    return r ?: holders_tell(request->db, id) ?: shares_reconsider(request->db, id);
}

int settings_push(struct request *request, const char *id)
{
    bool has_holders = id_is_valid(id, "ten") || id_is_valid(id, "qos");
    int r = request_commit(request);

    if (r == 0)
        r = has_holders ? push_to_holders(&request->visit, id) : push_object(&request->visit, id);
    if (r >= 0 && request->is_cluster && id_is_valid(id, "ten"))
        shares_settle(&request->visit, id);
    return r < 0 ? r : request_begin(request);
}

int settings_warn_of_absence(struct request *request, const char *id)
{
    char node_id[ID_SIZE];
    int r = catalog_get_id(request->db, node_id,
                           "SELECT node_id FROM changes JOIN nodes n ON n.id = node_id"
                           " WHERE object_id = $1 AND NOT reachable AND $2",
                           SQL_TEXT(id), SQL_BOOL(request->is_cluster));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return reply_warning(
        request, "node_unreachable",
        json_sprintf("The node %s does not answer, and goes by the old settings until it does.",
                     node_id));
}

int settings_warn_of_sharing(struct request *request, const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct qos qos = {0};
    int r = sql_query(request->db, &row,
                      "SELECT v.name," VOLUME_SETTINGS "FROM volumes v"
                      " WHERE (v.id = $1 OR v.policy_id = $1) AND EXISTS (SELECT 1"
                      " FROM attachments a JOIN sessions s ON s.id = a.session_id"
                      " WHERE a.volume_id = v.id AND NOT s.dedicated)",
                      SQL_TEXT(id));

    while (r >= 0 && !qos_has_limit(&qos) && (r = sql_next(row)) > 0)
        r = settings_resolve(row, 1, &qos);
    if (r < 0 || !qos_has_limit(&qos))
        return MIN(r, 0);
    return reply_warning(
        request, "shared_session",
        json_sprintf("The volume '%s' has a limit and shares a session. While it is throttled, it "
                     "can take all the session's request slots and slow the tenant's other volumes "
                     "on that host. Attach it anew, as 'dedicated', to avoid that.",
                     sql_text(row, 0)));
}
