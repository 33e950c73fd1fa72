#include "blockd/control/rpc/log_subject.h"

#include "blockd/control/node.h"
#include "common/index.h"
#include "common/text.h"

/* A tombstone does not say whose object it removes, but the object's last message does. */
static json_t *load_message_locked(struct node *node, const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(node->db, &row, "SELECT message FROM changes WHERE id = $1", SQL_TEXT(id));

    return r < 0 ? NULL : json_loads(sql_text(row, 0), 0, NULL);
}

static const char *find_tenant_locked(struct node *node, const json_t *message)
{
    const struct session *session =
        index_find(&node->sessions, json_optional_text(message, "session") ?: "");

    if (session)
        return session->tenant_id;
    return json_optional_text(message, "tenant")
               ?: json_optional_text(json_object_get(message, "about"), "tenant_id");
}

struct log_subject rpc_log_subject(const struct http_exchange *exchange)
{
    const char *id = exchange->parameters[0];
    struct node *node = exchange->context;
    struct log_subject subject;
    NODE_LOCKED(node);
    const char *tenant_id = id_is_valid(id, "ten") ? id : find_tenant_locked(node, exchange->body);
    json_auto_t *stored = tenant_id ? NULL : load_message_locked(node, id);

    tenant_id = tenant_id ?: find_tenant_locked(node, stored);
    bool is_setting = id_is_valid(id, "pol") || id_is_valid(id, "qos");
    TEXT_SET(subject.text, tenant_id ?: is_setting ? "pools and policies" : "other objects");
    return subject;
}
