#include "api/routes.h"

#include <string.h>

#include "api/access.h"
#include "api/attach.h"
#include "api/attachments.h"
#include "api/hosts.h"
#include "api/nodes.h"
#include "api/policies.h"
#include "api/pools.h"
#include "api/sessions.h"
#include "api/tenants.h"
#include "api/tokens.h"
#include "api/usage.h"
#include "api/volumes.h"
#include "common/log.h"

enum {
    ANYONE = 0, /* needs no token, and runs outside a transaction */
    OPERATOR = ROLE_OPERATOR,
    TENANT = ROLE_OPERATOR | ROLE_ADMIN,
    HOST = ROLE_OPERATOR | ROLE_HOST,
};

enum trait {
    BODY = 1 << 0,            /* the handler reads fields; all others refuse any */
    PAGED = 1 << 1,           /* takes page_size and page_token */
    GONE_OK = 1 << 2,         /* the object at the end of the path may be missing */
    NODE_SEEN = 1 << 3,       /* the node's status is fetched before the transaction */
    PARENTS_GONE_OK = 1 << 4, /* the path ends in an ID, whose parents may have gone with it */
};

struct route {
    const char *method, *pattern;
    unsigned roles, traits;
    int (*handle)(struct request *request);
};

static const struct route routes[] = {
    {"GET", "/readyz", ANYONE, 0, nodes_get_readiness},
    {"GET", "/v1/nodes", OPERATOR, PAGED | NODE_SEEN, nodes_list},
    {"GET", "/v1/pools", OPERATOR, PAGED | NODE_SEEN, pools_list},
    {"GET", "/v1/pools/{pool}", OPERATOR, NODE_SEEN, pools_get},
    {"PATCH", "/v1/pools/{pool}", OPERATOR, BODY | NODE_SEEN, pools_update},
    {"POST", "/v1/pools/{pool}/measurements", OPERATOR, BODY | NODE_SEEN, pools_measure},

    {"POST", "/v1/qos-policies", OPERATOR, BODY | NODE_SEEN, policies_create},
    {"GET", "/v1/qos-policies", TENANT, PAGED, policies_list},
    {"GET", "/v1/qos-policies/{policy}", TENANT, 0, policies_get},
    {"PATCH", "/v1/qos-policies/{policy}", OPERATOR, BODY | NODE_SEEN, policies_update},
    {"DELETE", "/v1/qos-policies/{policy}", OPERATOR, 0, policies_delete},

    {"POST", "/v1/tenants", OPERATOR, BODY | NODE_SEEN, tenants_create},
    {"GET", "/v1/tenants", OPERATOR, PAGED, tenants_list},
    {"GET", "/v1/tenants/{tenant}", TENANT, 0, tenants_get},
    {"PATCH", "/v1/tenants/{tenant}", OPERATOR, BODY | NODE_SEEN, tenants_update},
    {"DELETE", "/v1/tenants/{tenant}", OPERATOR, GONE_OK, tenants_delete},
    {"GET", "/v1/tenants/{tenant}/usage", TENANT, 0, usage_get_tenant},
    {"GET", "/v1/tenants/{tenant}/hosts", TENANT, PAGED, hosts_list_of_tenant},
    {"POST", "/v1/tenants/{tenant}/tokens", TENANT, BODY, tokens_create},
    {"GET", "/v1/tenants/{tenant}/tokens", TENANT, PAGED, tokens_list},
    {"DELETE", "/v1/tenants/{tenant}/tokens/{token}", TENANT, PARENTS_GONE_OK, tokens_revoke},

    {"POST", "/v1/tenants/{tenant}/volumes", TENANT, BODY | NODE_SEEN, volumes_create},
    {"GET", "/v1/tenants/{tenant}/volumes", TENANT, PAGED, volumes_list},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}", TENANT, 0, volumes_get},
    {"PATCH", "/v1/tenants/{tenant}/volumes/{volume}", TENANT, BODY | NODE_SEEN, volumes_update},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/usage", TENANT, 0, usage_get_volume},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}", TENANT, GONE_OK, volumes_delete},

    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/attachments", TENANT, BODY | NODE_SEEN, attach},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/attachments", TENANT, PAGED, attachments_list},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}", TENANT | HOST, 0,
     attachments_get},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}", TENANT,
     PARENTS_GONE_OK, attachments_delete},

    {"GET", "/v1/tenants/{tenant}/sessions", TENANT, PAGED, sessions_list},
    {"GET", "/v1/tenants/{tenant}/sessions/{session}", TENANT, 0, sessions_get},
    {"POST", "/v1/tenants/{tenant}/sessions/{session}/credentials", TENANT | HOST, BODY,
     sessions_issue_credential},

    {"POST", "/v1/hosts", OPERATOR, BODY, hosts_create},
    {"GET", "/v1/hosts", OPERATOR, PAGED, hosts_list},
    {"GET", "/v1/hosts/{host}", OPERATOR, 0, hosts_get},
    {"PATCH", "/v1/hosts/{host}", HOST, BODY, hosts_update},
    {"DELETE", "/v1/hosts/{host}", OPERATOR, GONE_OK, hosts_delete},
    {"PUT", "/v1/hosts/{host}/tenants/{tenant}", OPERATOR, 0, hosts_allow_tenant},
    {"DELETE", "/v1/hosts/{host}/tenants/{tenant}", OPERATOR, 0, hosts_disallow_tenant},
    {"POST", "/v1/hosts/{host}/tokens", OPERATOR, BODY, tokens_create},
    {"GET", "/v1/hosts/{host}/tokens", OPERATOR, PAGED, tokens_list},
    {"DELETE", "/v1/hosts/{host}/tokens/{token}", OPERATOR, PARENTS_GONE_OK, tokens_revoke},
    {"GET", "/v1/hosts/{host}/attachments", HOST, PAGED, attachments_list_of_host},
};

/* A client that sends what we would ignore believes in an effect that it does not get. */
static int refuse_extras(struct http_exchange *http, const struct route *route)
{
    struct json_fields fields;

    for (size_t i = 0; i < http->query_count; i++) {
        const char *name = http->query[i].name;
        bool is_paging = strcmp(name, "page_size") == 0 || strcmp(name, "page_token") == 0;
        if (!is_paging || !(route->traits & PAGED))
            return http_fail(http, 400, "invalid_request", "The parameter '%.64s' is unknown.",
                             name);
    }
    if (route->traits & BODY)
        return 0;
    int r = http_fields(http, &fields);
    return r < 0 ? r : http_fields_finish(http, &fields);
}

static enum absence absence_of(const struct route *route)
{
    if (route->traits & PARENTS_GONE_OK)
        return ABSENT_PARENTS;
    return route->traits & GONE_OK ? ABSENT_LAST : ABSENT_NONE;
}

static int admit(struct request *request, const struct route *route)
{
    int r = request_begin(request);

    if (r == 0)
        r = access_authenticate(request, route->roles);
    return r < 0 ? r : access_resolve(request, route->pattern, absence_of(route));
}

/* Anything may have changed while the node was asked, so the request is admitted afresh. */
static int see_node(struct request *request, const struct route *route)
{
    int r = request_commit(request);

    if (r < 0)
        return r;
    node_look(&request->visit);
    r = admit(request, route);
    return r < 0 ? r : nodes_record(request->db, &request->visit.status);
}

static bool is_change(const struct route *route)
{
    return strcmp(route->method, "GET") != 0;
}

/* No change may slip in before a node that answers has had its say about the catalog. */
static int prepare(struct request *request, const struct route *route)
{
    int lineage = is_change(route) ? lineage_read(request->db) : LINEAGE_CURRENT;

    if (lineage < 0 || lineage == LINEAGE_OUTDATED)
        return node_require_lineage(&request->visit, lineage);
    if (lineage == LINEAGE_CURRENT && !(route->traits & NODE_SEEN))
        return 0;
    int r = see_node(request, route);
    if (r == 0 && is_change(route) && request->visit.lineage == LINEAGE_OUTDATED)
        return node_require_lineage(&request->visit, LINEAGE_OUTDATED);
    return r;
}

/* Only checked IDs are logged: a client may paste a secret into any part of its request. */
static void log_outcome(const struct request *request, const struct route *route, int result)
{
    const struct http_exchange *http = request->http;
    const char *made = json_string_value(json_object_get(http->reply, "id"));
    const char *item = request->item && id_is_valid(request->item, NULL) ? request->item : made;
    const char *ids[] = {request->host_id, request->tenant_id, request->volume_id, item};
    const char *failure = http->problem.status ? http->problem.code : "internal_error";
    struct error list = {""};

    for (size_t i = 0; i < ARRAY_COUNT(ids); i++) {
        if (ids[i] && *ids[i] && !strstr(list.text, ids[i]))
            error_format(&list, "%s %s", list.text, ids[i]);
    }
    log_message(is_change(route) ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "%s %s%s by %s: %s",
                route->method, route->pattern, list.text,
                *request->caller.token_id ? request->caller.token_id : "nobody",
                result < 0 ? failure : "done");
}

static int serve(struct http_exchange *exchange, const struct route *route)
{
    struct api *api = exchange->context;
    struct request request = {
        .http = exchange,
        .catalog = &api->catalog,
        .visit = node_visit_start(&api->node, &exchange->problem),
        .ownership.owners = &api->owners,
    };
    int r = route->roles == ANYONE ? 0 : admit(&request, route);

    if (r == 0)
        r = refuse_extras(exchange, route);
    if (r == 0)
        r = prepare(&request, route);
    if (r == 0)
        r = route->handle(&request);
    r = request_end(&request, r);
    ownership_release(&request.ownership);
    log_outcome(&request, route, r);
    node_visit_done(&request.visit);
    return r;
}

int routes_handle(struct http_exchange *exchange)
{
    for (size_t i = 0; i < ARRAY_COUNT(routes); i++) {
        if (http_route_matches(exchange, routes[i].method, routes[i].pattern))
            return serve(exchange, &routes[i]);
    }
    return http_fail_unrouted(exchange);
}
