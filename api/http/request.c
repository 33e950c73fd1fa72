#include "api/http/request.h"

#include <stdio.h>
#include <string.h>

#include "api/http/auth.h"

int refuse_missing(struct request *request, const char *kind, const char *name)
{
    return refuse(request, 404, "not_found", "The %s '%.*s' does not exist.", kind, NAME_MAX_BYTES,
                  name);
}

struct request request_of_server(struct api *api, struct http_exchange *exchange)
{
    return (struct request){
        .api = api,
        .http = exchange,
        .catalog = &api->catalog,
        .is_cluster = true,
        .visit = node_visit_start(&api->node, &exchange->problem),
        .caller.role = ROLE_OPERATOR,
    };
}

int request_begin(struct request *request)
{
    int r = catalog_begin(request->catalog);

    if (r == 0)
        request->db = request->catalog->db;
    return r;
}

int request_end(struct request *request, int result)
{
    if (!request->db)
        return result;
    request->db = NULL;
    return catalog_end(request->catalog, result);
}

/* Only checked IDs are kept: a client may paste a secret into any part of its request. */
static const char *object_of(const struct request *request)
{
    const char *shown = json_optional_text(request->http->reply, "id");

    if (*request->snapshot_id)
        return request->snapshot_id;
    if (*request->ownership.id)
        return request->ownership.id;
    return request->item && id_is_valid(request->item, NULL) ? request->item : shown ?: "";
}

void request_describe(struct request *request, const char *outcome)
{
    const struct caller *caller = &request->caller;
    struct audit_event *event = &request->event;

    event->token_id = caller->token_id;
    event->role = caller->role ? role_name(caller->role) : "";
    event->tenant_id = *request->tenant_id ? request->tenant_id : caller->tenant_id;
    event->host_id = *request->host_id ? request->host_id : caller->host_id;
    event->volume_id = request->volume_id;
    event->object_id = object_of(request);
    event->outcome = outcome;
}

int request_commit(struct request *request)
{
    int r = 0;

    if (request->audits_commit) {
        request->audits_commit = false;
        request_describe(request, "unfinished");
        request->event.body = request->http->body;
        r = audit_record(request->db, &request->event);
    }
    return request_end(request, r);
}

const char *request_own_host(const struct request *request)
{
    return request->caller.role == ROLE_HOST ? request->caller.host_id : NULL;
}

void read_name(struct json_fields *fields, const char *field, enum json_presence presence,
               const char **name)
{
    const char *text = NULL;

    json_field_string(fields, field, presence, NAME_MAX_BYTES, &text);
    if (!text)
        return;
    if (!name_is_well_spelt(text))
        json_field_refuse(fields, field,
                          "must start with an ASCII letter or digit, and go on with only those, "
                          "'.', '_' and '-'");
    else if (id_is_valid(text, NULL))
        json_field_refuse(fields, field, "must not be shaped like an ID");
    else
        *name = text;
}

int read_flag(struct request *request, const char *name, bool *flag)
{
    const char *text = http_query(request->http, name) ?: "false";

    *flag = strcmp(text, "true") == 0;
    if (!*flag && strcmp(text, "false") != 0)
        return refuse(request, 400, "invalid_request", "The parameter '%s' must be true or false.",
                      name);
    return 0;
}

int request_maintain(struct request *request, int (*work)(struct request *, void *), void *context)
{
    struct catalog *catalog = request->catalog;
    bool was_idle = !atomic_exchange(&request->api->is_in_maintenance, true);
    int r = was_idle ? catalog_try_role(catalog, CATALOG_MAINTAINER) : 0;

    if (r == 0)
        r = refuse(request, 409, "operation_in_progress",
                   "A backup, an adoption or a check is running. Repeat the request later.");
    if (!was_idle)
        return r;
    r = request_end(request, r < 0 ? r : work(request, context));
    catalog_transact(catalog, catalog_leave_role(catalog, CATALOG_MAINTAINER));
    request->api->is_in_maintenance = false;
    return r;
}
