#include "api/ops/credentials.h"

#include "api/catalog/outbox.h"
#include "api/catalog/sessions.h"
#include "api/core/push.h"
#include "common/log.h"

static int read_secret(struct op *op, enum protocol protocol, const char *id, json_t *reply,
                       json_t **secret)
{
    *secret = protocol_driver(protocol)->read_secret(reply);
    if (*secret)
        return 0;
    log_error("the node's %s for %s is malformed",
              kind_of(id) == KIND_SESSION ? "credential" : "export", id);
    return node_fail(&op->calls);
}

/* In a cluster, the node may refuse only because of its share of a quota. Having it confirm that
 * share again brings the refusal into the catalog, which can then give it more. */
static int fetch_credential(struct op *op, const struct session *session, const json_t *order,
                            json_t **credential)
{
    json_auto_t *reply = NULL;
    char path[64];

    snprintf(path, sizeof(path), "/v1/sessions/%s/credential", session->id);
    int r = order ? node_call(&op->calls, session->node_id, "POST", path, order, &reply) : -ENOMEM;
    if (r == -EPERM && op->is_cluster && text_equals(op->problem->code, "quota_exceeded")) {
        r = catalog_write(op->catalog, outbox_add(db, session->node_id, session->tenant_id));
        push_shares(&op->calls, session->tenant_id);
        r = r ?: node_call(&op->calls, session->node_id, "POST", path, order, &reply);
    }
    return r ?: read_secret(op, session->protocol, session->id, reply, credential);
}

static int fetch_export(struct op *op, const struct attachment *attachment, json_t **export)
{
    json_auto_t *reply = NULL;
    char path[64];

    snprintf(path, sizeof(path), "/v1/attachments/%s/export", attachment->id);
    return node_call(&op->calls, attachment->node_id, "GET", path, NULL, &reply)
               ?: read_secret(op, attachment->protocol, attachment->id, reply, export);
}

int secret_fetch(struct op *op, const struct attachment *attachment,
                 const struct credential_needs *needs, json_t **secret)
{
    struct session session = {.protocol = attachment->protocol};

    if (!protocol_has(attachment->protocol, PROTOCOL_HAS_CREDENTIALS))
        return fetch_export(op, attachment, secret);
    TEXT_SET(session.id, attachment->session_id);
    TEXT_SET(session.tenant_id, attachment->tenant_id);
    TEXT_SET(session.node_id, attachment->node_id);
    json_auto_t *order = protocol_driver(attachment->protocol)->order_credential(needs);
    return fetch_credential(op, &session, order, secret);
}

int session_issue_credential(struct op *op, const struct session *session, uint64_t replaces,
                             bool force, json_t **credential)
{
    json_auto_t *order =
        replaces ? json_pack("{sI sb}", "replaces", (json_int_t)replaces, "force", force)
                 : json_object();

    if (!protocol_has(session->protocol, PROTOCOL_HAS_CREDENTIALS))
        return refuse(op, "invalid_request",
                      "Only RNBD and NVMe sessions have credentials. For a new NBD export name, "
                      "detach and attach again.");
    if (session->state != SESSION_ACTIVE)
        return refuse(op, "operation_in_progress", "The session is %s.",
                      session_state_names[session->state]);
    int r = op_commit(op) ?: fetch_credential(op, session, order, credential);
    if (r < 0 || !protocol_has(session->protocol, PROTOCOL_IS_NVME))
        return r;
    /* Agents find the generation in their lists, and so know when to fetch the secrets again. */
    json_int_t generation = json_integer_value(json_object_get(*credential, "generation"));
    return op_begin(op) ?: sessions_note_secret(op->db, session->id, generation);
}
