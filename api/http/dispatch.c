#include "api/http/dispatch.h"

#include "api/http/admission.h"
#include "api/http/auth.h"
#include "api/http/etag.h"
#include "api/http/outcome.h"
#include "api/http/parameters.h"
#include "api/nodes/reports.h"

enum {
    VERIFYING_MS = 3000,
    VERIFYING_PAUSE_MS = 50,
    RESERVE_USES_PER_SECOND = 2,
};

/* Begins a transaction, in which the token is valid and the objects in the path exist. So a change
 * is authorised atomically with what it does. */
static int authorise(struct request *request, const struct route *route)
{
    return auth_begin(request) ?: auth_check_role(request, route) ?: auth_resolve_path(request, route);
}

static int admit(struct request *request, const struct route *route)
{
    int r = admission_enter(request, route);

    if (r < 0 || !route->roles)
        return r;
    request->op.only_reads = !route_is_change(route);
    request->op.is_listing = route->traits & PAGED && request->caller->class == CALLERS_TENANTS;
    return auth_check_role(request, route) ?: authorise(request, route);
}

/* Anything may have changed while the node was asked, so the request is authorised afresh. */
static int see_node(struct request *request, const struct route *route)
{
    struct op *op = &request->op;
    const struct node_status *status = &op->calls.status;
    int r = op_commit(op);

    if (r < 0)
        return r;
    node_look(&op->calls);
    if (!op->only_reads && !op->catalog->is_short)
        return authorise(request, route) ?: report_record_local(op->db, status);
    if (route->traits & HEALTH_SEEN) {
        r = authorise(request, route) ?: report_health_is_recorded(op->db, status);
        if (r != 0)
            return MIN(r, 0);
        op_end(op, 0);
    }
    r = catalog_write(op->catalog, report_record_local(db, status));
    /* A read has to work even when the catalog's reserve has been used up. */
    return r < 0 && r != -ENOSPC && !op->catalog->is_short ? r : authorise(request, route);
}

/* Waits for the nodes to verify the catalog with their next heartbeats. After VERIFYING_MS the
 * request goes on, and its handler refuses whatever needs a verified catalog. */
static int await_verification(struct request *request, const struct route *route)
{
    const struct timespec pause = timespec_from_ms(VERIFYING_PAUSE_MS);
    uint64_t until_ms = monotonic_ms() + VERIFYING_MS;
    struct op *op = &request->op;
    int r;

    while ((r = freshness_awaits_nodes(op->db)) > 0 && monotonic_ms() < until_ms) {
        r = op_commit(op);
        nanosleep(&pause, NULL);
        r = r ?: authorise(request, route);
        if (r < 0)
            return r;
    }
    r = MIN(r, 0) ?: freshness_read(op->db);
    return r == FRESHNESS_UNVERIFIED ? 0 : node_require_current(&op->calls, r);
}

/* No change may slip in before every node that answers has verified the catalog. */
static int consult_nodes(struct request *request, const struct route *route)
{
    struct op *op = &request->op;
    bool needs_current =
        route->traits & VERIFIED || (route_is_change(route) && !(route->traits & WHILE_OUTDATED));
    int freshness = needs_current ? freshness_read(op->db) : FRESHNESS_CURRENT;

    if (freshness < 0 || freshness == FRESHNESS_OUTDATED)
        return node_require_current(&op->calls, freshness);
    int r = route->roles ? node_client_is_cluster(&op->service->nodes, op->db) : 0;
    op->is_cluster = r > 0;
    if (r < 0 || (freshness == FRESHNESS_CURRENT &&
                  (op->is_cluster || !(route->traits & (NODE_SEEN | HEALTH_SEEN)))))
        return MIN(r, 0);
    if (op->is_cluster)
        return await_verification(request, route);
    r = see_node(request, route);
    if (r == 0 && needs_current && op->calls.freshness == FRESHNESS_OUTDATED)
        return node_require_current(&op->calls, FRESHNESS_OUTDATED);
    return r;
}

static int await_audit_queue(struct request *request, const struct route *route)
{
    if (!(route->traits & ALL_EVENTS))
        return 0;
    int r = op_commit(&request->op);
    audit_queue_flush(&request->api->anonymous_events);
    return r ?: authorise(request, route);
}

/* Even a request that changes nothing takes room in the audit trail. So no tenant or host may go
 * through the reserve quickly, or take the last of it. */
static int ration_reserve(struct request *request)
{
    struct op *op = &request->op;
    char key[ID_SIZE + 1];

    snprintf(key, sizeof(key), "#%s", op->caller.owner_id);
    request->http->retry_after_seconds =
        rate_limit_take(&request->api->rate_limits, key, RESERVE_USES_PER_SECOND);
    if (request->http->retry_after_seconds)
        return refuse(op, "rate_limited",
                      "The catalog's disk is full, so only %d changes a second are taken.",
                      RESERVE_USES_PER_SECOND);
    if (!caller_use_reserve(&op->service->callers, request->caller, op->catalog->shortages))
        return refuse(
            op, "catalog_full",
            "The catalog's disk is full, and the caller has used up its part of the reserve.");
    return 0;
}

static int require_room(struct request *request, const struct route *route)
{
    if (!route_is_change(route) || !catalog_lives_on_reserve(request->op.catalog))
        return 0;
    if (!text_equals(route->method, "DELETE") && !(route->traits & WHILE_FULL))
        return refuse(&request->op, "catalog_full", CATALOG_IS_FULL);
    return op_is_operator(&request->op) ? 0 : ration_reserve(request);
}

static int check_precondition(struct request *request, const struct route *route)
{
    const struct route *reader = request->api->routes;

    if (!request->http->if_match)
        return 0;
    while (route_is_change(reader) || !text_equals(reader->pattern, route->pattern))
        reader++;
    return etag_check(request, reader->handle);
}

/* Rendering is most of a page's cost, so the caller pays for it with a turn at reading. */
static int render_page(struct request *request)
{
    struct op *op = &request->op;

    return (op->db ? 0 : op_begin(op)) ?: http_render_reply(request->http);
}

static int finish_reply(struct request *request, const struct route *route)
{
    json_t *reply = request->http->reply, *warnings = request->op.warnings;

    if (warnings && json_object_set(reply, "warnings", warnings) < 0)
        return -ENOMEM;
    if (route->traits & PAGED)
        return render_page(request);
    return reply && route->traits & TAGGED ? etag_set(request) : 0;
}

static int handle(struct request *request, const struct route *route)
{
    int r = admit(request, route);

    r = r ?: parameters_check(request, route) ?: require_room(request, route);
    r = r ?: await_audit_queue(request, route);
    r = r ?: consult_nodes(request, route) ?: check_precondition(request, route);
    request->op.audits_commit = route_is_change(route);
    return r ?: route->handle(request) ?: finish_reply(request, route);
}

static int serve(struct api *api, struct http_exchange *exchange, const struct route *route)
{
    uint64_t started_ns = monotonic_ns();
    struct request request = {op_start(&api->service, &exchange->problem), api, .http = exchange};
    struct audit_event *event = &request.op.event;

    request.op.only_reads = true;
    TEXT_SET(event->request_id, exchange->id);
    TEXT_SET(event->address, exchange->peer);
    snprintf(event->action, sizeof(event->action), "%s %s", route->method, route->pattern);
    int r = handle(&request, route);
    r = outcome_record(&request, r, route_is_change(route) && !request.is_routine);
    request_stats_count(&api->stats, route - api->routes, event->status,
                        monotonic_ns() - started_ns);
    op_done(&request.op);
    admission_leave(exchange, route, request.caller);
    return r;
}

int dispatch_request(struct http_exchange *exchange)
{
    struct api *api = exchange->context;

    for (const struct route *route = api->routes; route->method; route++) {
        if (http_route_matches(exchange, route->method, route->pattern))
            return serve(api, exchange, route);
    }
    dispatch_malformed(exchange);
    return http_fail_unrouted(exchange);
}

void dispatch_malformed(struct http_exchange *exchange)
{
    admission_leave(exchange, NULL, NULL);
}
