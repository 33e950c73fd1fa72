#include "api/core/op.h"

#include <assert.h>

#include "api/catalog/audit.h"
#include "api/catalog/hosts.h"
#include "api/catalog/nodes.h"
#include "api/catalog/tenants.h"

struct op op_start(struct service *service, struct problem *problem)
{
    return (struct op){.service = service,
                       .catalog = &service->catalog,
                       .calls = node_calls_start(&service->nodes, problem),
                       .problem = problem};
}

struct op op_start_job(struct service *service, struct problem *problem)
{
    struct op op = op_start(service, problem);

    op.is_cluster = true;
    op.caller.role = ROLE_OPERATOR;
    return op;
}

void op_done(struct op *op)
{
    inflight_remove(&op->service->inflight, &op->inflight);
    node_calls_done(&op->calls);
    json_decref(op->warnings);
}

int op_begin(struct op *op)
{
    assert(!op->db);
    if (!op->only_reads)
        return catalog_begin_writing(op->catalog, &op->db);
    return (op->is_listing ? catalog_begin_listing : catalog_begin_reading)(op->catalog, &op->db);
}

int op_end(struct op *op, int result)
{
    struct sql_db *db = op->db;

    op->db = NULL;
    return db ? catalog_end(op->catalog, db, result) : result;
}

int op_commit(struct op *op)
{
    int r = 0;

    if (op->audits_commit) {
        op->audits_commit = false;
        op_describe(op, OUTCOME_UNFINISHED);
        r = audit_record(op->db, &op->event);
    }
    return op_end(op, r);
}

void op_claim(struct op *op, const char *id)
{
    inflight_add(&op->service->inflight, &op->inflight, id);
}

void op_describe(struct op *op, enum outcome outcome)
{
    const struct subject *subject = &op->subject;
    struct audit_event *event = &op->event;

    TEXT_SET(event->token_id, op->caller.id);
    TEXT_SET(event->role, role_names[op->caller.role]);
    TEXT_SET(event->tenant_id, text_if_any(subject->tenant_id) ?: op->caller.tenant_id);
    TEXT_SET(event->host_id, text_if_any(subject->host_id) ?: op->caller.host_id);
    TEXT_SET(event->volume_id, subject->volume_id);
    const char *object_id = text_if_any(subject->snapshot_id) ?: text_if_any(op->inflight.id);
    TEXT_SET(event->object_id, object_id ?: subject->other_id);
    event->outcome = outcome;
}

int op_maintain(struct op *op, int (*work)(struct op *op, void *context), void *context)
{
    struct catalog *catalog = op->catalog;
    bool was_idle = !atomic_exchange(&op->service->is_in_maintenance, true);
    int r = was_idle ? catalog_try_role(catalog, CATALOG_MAINTAINER) : 0;

    if (r == 0)
        r = refuse(op, "operation_in_progress",
                   "A backup, an adoption or a check is running. Repeat the request later.");
    if (!was_idle)
        return r;
    r = op_end(op, r < 0 ? r : work(op, context));
    catalog_write(catalog, catalog_leave_role(catalog, CATALOG_MAINTAINER));
    op->service->is_in_maintenance = false;
    return r;
}

int refuse_if_missing(struct op *op, int result, const char *kind, const char *name)
{
    if (result != -ENOENT)
        return result;
    return refuse(op, "not_found", "The %s '%.*s' does not exist.", kind, NAME_MAX_BYTES, name);
}

int op_warn(struct op *op, const char *code, json_t *detail)
{
    op->warnings = op->warnings ?: json_array();
    return json_array_append_new(op->warnings, json_pack("{ss so}", "code", code, "detail", detail))
               ? -ENOMEM
               : 0;
}

int op_require_node(struct op *op, const char *node_id)
{
    struct storage_node node;

    if (!op->is_cluster)
        return node_require_local(&op->calls, node_id);
    return must_exist(nodes_load(op->db, node_id, &node))
               ?: node_require_reachable(&op->calls, &node);
}

int op_require_current_catalog(struct op *op)
{
    struct node_calls *calls = &op->calls;

    return node_require_current(calls,
                                calls->status.id ? calls->freshness : freshness_read(op->db));
}

int op_require_owner(struct op *op, enum object_kind kind, const char *owner_id,
                     const char *named_id)
{
    struct tenant tenant = {0};
    struct host host = {0};

    if (!op_is_operator(op) || (named_id && text_equals(owner_id, named_id)))
        return 0;
    int r = ignore_missing(tenants_load(op->db, owner_id, &tenant))
                ?: ignore_missing(hosts_load(op->db, owner_id, &host));
    return r
               ?: refuse(op, "invalid_request",
                         "The %s belongs to the %s%s%s, which the path does not name. Nothing was "
                         "done.",
                         kind_name(kind),
                         *tenant.id ? "tenant "
                         : *host.id ? "host "
                                    : "operator",
                         tenant.name, host.name);
}
