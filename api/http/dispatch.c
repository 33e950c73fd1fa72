#include "api/http/dispatch.h"

#include <stdio.h>
#include <string.h>

#include "api/http/auth.h"
#include "api/http/etag.h"
#include "api/http/outcome.h"
#include "api/nodes/reports.h"
#include "api/rest/routes.h"
#include "common/clock.h"

enum {
    VOUCHING_MS = 3000,
    VOUCHING_PAUSE_MS = 50,
    RESERVE_USES_PER_SECOND = 2,
    RESERVE_USES_MAX = 5000,
};

static bool is_change(const struct route *route)
{
    return strcmp(route->method, "GET") != 0;
}

/* `words` has a space before and after each. */
static bool is_among(const char *text, const char *words)
{
    char word[32];

    return snprintf(word, sizeof(word), " %s ", text) < (int)sizeof(word) && !strchr(text, ' ') &&
           words && strstr(words, word);
}

static bool takes_parameter(const struct route *route, const char *name)
{
    if (strcmp(name, "page_size") == 0 || strcmp(name, "page_token") == 0)
        return route->traits & PAGED;
    return is_among(name, route->parameters);
}

/* A mistyped filter would pass for "there is none". */
static int check_filter(struct http_exchange *http, const char *name, const char *value)
{
    const char *choices = NULL;

    if (is_among(name, " id volume_id node_id ") && !id_is_valid(value, NULL))
        return http_fail(http, 400, "invalid_request", "The parameter '%s' must be an ID.", name);
    if (strcmp(name, "state") == 0)
        choices = " creating available growing rolling_back moving lost deleting active suspended ";
    if (strcmp(name, "outcome") == 0)
        choices = " done refused failed unfinished ";
    if (choices && !is_among(value, choices))
        return http_fail(http, 400, "invalid_request", "The parameter '%s' must be one of:%.*s.",
                         name, (int)strlen(choices) - 1, choices);
    return 0;
}

static bool takes_if_match(const struct route *route)
{
    return route->traits & TAGGED && strcmp(route->method, "POST") != 0;
}

/* A client that sends what we would ignore believes in an effect that it does not get. */
static int refuse_extras(struct http_exchange *http, const struct route *route)
{
    struct json_fields fields;

    for (size_t i = 0; i < http->query_count; i++) {
        const char *name = http->query[i].name;
        if (!takes_parameter(route, name))
            return http_fail(http, 400, "invalid_request", "The parameter '%.64s' is unknown.",
                             name);
        /* An unset shell variable must not widen a request. */
        if (!*http->query[i].value && strcmp(name, "page_token") != 0)
            return http_fail(http, 400, "invalid_request", "The parameter '%s' is empty.", name);
        int r = check_filter(http, name, http->query[i].value);
        if (r < 0)
            return r;
    }
    if (http->if_match && !takes_if_match(route))
        return http_fail(http, 400, "invalid_request", "This route does not take If-Match.");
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

static int limit_rate(struct request *request)
{
    const struct caller *caller = &request->caller;
    const char *owner_id = *caller->tenant_id ? caller->tenant_id : caller->host_id;
    uint64_t per_second = caller->requests_per_second ?: request->api->options->requests_per_second;

    if (!*owner_id)
        return 0;
    unsigned seconds = rate_limit_take(&request->api->rate_limits, owner_id, per_second);
    request->http->retry_after_seconds = seconds;
    if (seconds)
        return refuse(request, 429, "rate_limited",
                      "The %s is over its limit of %ju requests a second. Repeat after %u s.",
                      *caller->tenant_id ? "tenant" : "host", (uintmax_t)per_second, seconds);
    return 0;
}

static int admit(struct request *request, const struct route *route, bool is_first_time)
{
    int r = request_begin(request);

    if (r == 0)
        r = access_authenticate(request);
    if (r == 0 && is_first_time)
        r = limit_rate(request);
    if (r == 0)
        r = access_authorize(request, route->roles,
                             is_change(route) && !(route->traits & WHILE_SUSPENDED));
    return r < 0 ? r : access_resolve(request, route->pattern, absence_of(route));
}

/* Anything may have changed while the node was asked, so the request is admitted afresh. */
static int see_node(struct request *request, const struct route *route)
{
    int r = request_commit(request);

    if (r < 0)
        return r;
    node_look(&request->visit);
    if (!request->catalog->is_short)
        return admit(request, route, false)
                   ?: node_record_local(request->db, &request->visit.status);
    /* A read has to work even when the reserve has been used up. */
    catalog_transact(request->catalog,
                     node_record_local(request->catalog->db, &request->visit.status));
    return admit(request, route, false);
}

/* Their next heartbeats do it. Whoever is too late is met by lineage_read(). */
static int await_vouching(struct request *request, const struct route *route)
{
    const struct timespec pause = timespec_from_ms(VOUCHING_PAUSE_MS);
    uint64_t until_ms = monotonic_ms() + VOUCHING_MS;
    int r;

    while ((r = catalog_has_row(request->db, "SELECT 1 WHERE " LINEAGE_AWAITS_NODES)) > 0 &&
           monotonic_ms() < until_ms) {
        r = request_commit(request);
        nanosleep(&pause, NULL);
        r = r ?: admit(request, route, false);
        if (r < 0)
            return r;
    }
    r = MIN(r, 0) ?: lineage_read(request->db);
    return r == LINEAGE_UNCHECKED ? 0 : node_require_lineage(&request->visit, r);
}

/* No change may slip in before a node that answers has had its say about the catalog. */
static int prepare(struct request *request, const struct route *route)
{
    bool needs_current =
        route->traits & VOUCHED || (is_change(route) && !(route->traits & WHILE_OUTDATED));
    int lineage = needs_current ? lineage_read(request->db) : LINEAGE_CURRENT;

    if (lineage < 0 || lineage == LINEAGE_OUTDATED)
        return node_require_lineage(&request->visit, lineage);
    int r = route->roles ? node_link_is_cluster(&request->api->node, request->db) : 0;
    request->is_cluster = r > 0;
    if (r < 0 ||
        (lineage == LINEAGE_CURRENT && (request->is_cluster || !(route->traits & NODE_SEEN))))
        return MIN(r, 0);
    if (request->is_cluster)
        return await_vouching(request, route);
    r = see_node(request, route);
    if (r == 0 && needs_current && request->visit.lineage == LINEAGE_OUTDATED)
        return node_require_lineage(&request->visit, LINEAGE_OUTDATED);
    return r;
}

/* Even a request that changes nothing takes room in the audit trail. So no tenant or host may go
 * through the reserve quickly, and all of them together leave some to the operator. */
static int ration_reserve(struct request *request)
{
    const struct caller *caller = &request->caller;
    char key[ID_SIZE + 1];

    snprintf(key, sizeof(key), "#%s", *caller->tenant_id ? caller->tenant_id : caller->host_id);
    request->http->retry_after_seconds =
        rate_limit_take(&request->api->rate_limits, key, RESERVE_USES_PER_SECOND);
    if (request->http->retry_after_seconds)
        return refuse(request, 429, "rate_limited",
                      "The catalog's disk is full, so only %d changes a second are taken.",
                      RESERVE_USES_PER_SECOND);
    if (request->catalog->reserve_uses++ >= RESERVE_USES_MAX)
        return refuse(
            request, 507, "catalog_full",
            "The catalog's disk is full, and only the operator can still change anything.");
    return 0;
}

static int require_room(struct request *request, const struct route *route)
{
    if (!is_change(route) || !catalog_lives_on_reserve(request->catalog))
        return 0;
    if (strcmp(route->method, "DELETE") != 0 && !(route->traits & WHILE_FULL))
        return refuse(request, 507, "catalog_full", CATALOG_IS_FULL);
    return request->caller.role == ROLE_OPERATOR ? 0 : ration_reserve(request);
}

static int check_precondition(struct request *request, const struct route *route)
{
    const struct route *reader = routes;

    if (!request->http->if_match)
        return 0;
    while (is_change(reader) || strcmp(reader->pattern, route->pattern) != 0)
        reader++;
    return etag_check(request, reader->handle);
}

static int handle(struct request *request, const struct route *route)
{
    int r = route->roles ? admit(request, route, true) : 0;

    if (r == 0)
        r = refuse_extras(request->http, route);
    if (r == 0)
        r = require_room(request, route) ?: prepare(request, route);
    if (r == 0)
        r = check_precondition(request, route);
    request->audits_commit = is_change(route);
    if (r == 0)
        r = route->handle(request);
    return r == 0 && route->traits & TAGGED && request->http->reply ? etag_set(request) : r;
}

static int serve(struct http_exchange *exchange, const struct route *route)
{
    struct api *api = exchange->context;
    uint64_t started_ns = monotonic_ns();
    struct request request = {
        .api = api,
        .http = exchange,
        .catalog = &api->catalog,
        .visit = node_visit_start(&api->node, &exchange->problem),
        .ownership.owners = &api->owners,
        .event = {.request_id = exchange->id, .address = exchange->peer},
    };

    snprintf(request.event.action, AUDIT_ACTION_SIZE, "%s %s", route->method, route->pattern);
    int r = outcome_record(&request, handle(&request, route), is_change(route));
    traffic_count(&api->traffic, route - routes, request.event.status, monotonic_ns() - started_ns);
    ownership_release(&request.ownership);
    node_visit_done(&request.visit);
    return r;
}

int serve_request(struct http_exchange *exchange)
{
    for (size_t i = 0; i < route_count; i++) {
        if (http_route_matches(exchange, routes[i].method, routes[i].pattern))
            return serve(exchange, &routes[i]);
    }
    return http_fail_unrouted(exchange);
}
