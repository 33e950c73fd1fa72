#include "api/catalog/hosts.h"
#include "api/http/reply.h"
#include "api/ops/hosts.h"
#include "api/rest/handlers.h"

static int reply_host(struct request *request, unsigned status)
{
    struct host host;

    return hosts_load(request->op.db, request->op.subject.host_id, &host)
               ?: reply_record(request, status, &host_type, SHOWN, &host);
}

int create_host(struct request *request)
{
    struct host host = host_new();
    int r = request_read_record(request, &host_type, SET_AT_CREATION, &host)
                ?: host_create(&request->op, &host, request->op.subject.host_id);

    return r < 0 ? r : reply_host(request, created_status(r));
}

int list_hosts(struct request *request)
{
    return reply_page(request, &host_list, NULL);
}

int list_hosts_of_tenant(struct request *request)
{
    return reply_listing(request,
                         &(struct listing){&host_list_of_tenant, request->op.subject.tenant_id,
                                           .view = SHOWN_FOR_TENANT});
}

int get_host(struct request *request)
{
    return reply_host(request, 200);
}

int update_host(struct request *request)
{
    struct host old;
    int r = hosts_load(request->op.db, request->op.subject.host_id, &old);

    if (r < 0)
        return r;
    struct host new = old;
    r = request_read_record(request, &host_type, SET_BY_PATCH, &new);
    return r ?: hosts_update(request->op.db, &old, &new) ?: reply_host(request, 200);
}

int report_abilities(struct request *request)
{
    struct op *op = &request->op;
    struct abilities abilities;
    struct json_fields fields;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    abilities_read(&fields, &abilities);
    r = http_fields_finish(request->http, &fields)
            ?: host_record_abilities(op, op->subject.host_id, &abilities, request->http->peer);
    request->is_routine = r == 0;
    return r < 0 ? r : reply_done(request);
}

int delete_host(struct request *request)
{
    return host_delete(&request->op, request->op.subject.host_id) ?: reply_done(request);
}

int allow_tenant(struct request *request)
{
    const struct subject *path = &request->op.subject;
    struct nvme_access access;
    struct json_fields fields;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    nvme_access_read(&fields, &access);
    r = http_fields_finish(request->http, &fields);
    r = r
            ?: host_allow_tenant(&request->op, path->host_id, path->tenant_id,
                                 json_object_get(fields.object, "nvme_access") ? &access : NULL);
    return r ?: reply_done(request);
}

int disallow_tenant(struct request *request)
{
    const struct subject *path = &request->op.subject;

    return host_disallow_tenant(&request->op, path->host_id, path->tenant_id)
               ?: reply_done(request);
}
