#include "api/http/admission.h"

#include "api/http/auth.h"

enum {
    RETRY_SECONDS = 1
};

static const char *kind_of_caller(const struct caller *caller)
{
    return caller->class == CALLERS_TENANTS ? "tenant"
           : caller->class == CALLERS_HOSTS ? "host"
                                            : "client";
}

static int limit_rate(struct request *request)
{
    const struct token *token = &request->op.caller;
    uint64_t per_second =
        token->requests_per_second ?: request->op.service->settings->requests_per_second;

    if (!*token->owner_id)
        return 0;
    unsigned seconds = rate_limit_take(&request->api->rate_limits, token->owner_id, per_second);
    request->http->retry_after_seconds = seconds;
    if (seconds)
        return refuse(&request->op, "rate_limited",
                      "The %s is over its limit of %ju requests a second. Repeat after %u s.",
                      kind_of_caller(request->caller), (uintmax_t)per_second, seconds);
    return 0;
}

/* The token is checked in a transaction that only reads, so that no lock is taken for a request
 * without a valid one. */
static int identify(struct request *request)
{
    struct op *op = &request->op;
    struct callers *callers = &op->service->callers;

    party_work_for(&callers->arrivals);
    int r = op_end(op, auth_begin(request));
    if (r < 0)
        return r;
    request->caller = callers_find(callers, &op->caller);
    return request->caller ? limit_rate(request) : -ENOMEM;
}

static void release(void *slots)
{
    caller_leave(slots);
    free(slots);
}

static int await_turn(struct request *request, struct caller *caller, bool is_change)
{
    struct http_exchange *http = request->http;
    struct request_slots *slots = calloc(1, sizeof(*slots));

    if (!slots)
        return -ENOMEM;
    http->hold = (struct http_hold){release, slots};
    int r = caller_enter(&request->op.service->callers, caller, is_change, slots);
    node_calls_renew(&request->op.calls);
    /* A server that stops has dropped its connections, and must not work off their queue. */
    if (r == 0 && !latch_wait(&request->op.service->closing, 0))
        return 0;
    http->retry_after_seconds = RETRY_SECONDS;
    return refuse(&request->op, "rate_limited", "The %s has %s. Repeat after %d s.",
                  kind_of_caller(caller),
                  r == -EBUSY ? "too many requests open at once"
                              : "had no turn, since earlier requests are still under way",
                  RETRY_SECONDS);
}

static struct caller *or_stranger(struct caller *caller, const struct http_exchange *exchange)
{
    struct api *api = exchange->context;

    return caller ?: callers_find_stranger(&api->service.callers, exchange->peer);
}

int admission_enter(struct request *request, const struct route *route)
{
    int r = route->roles ? identify(request) : 0;
    struct caller *caller = or_stranger(request->caller, request->http);

    party_work_for(&caller->party);
    if (route->traits & PROBE)
        return r;
    return r ?: await_turn(request, caller, route_is_change(route));
}

/* An answer that is paced holds no slots, and its connection may be closed to make room. */
void admission_leave(struct http_exchange *exchange, const struct route *route,
                     struct caller *caller)
{
    bool is_probe = route && route->traits & PROBE && exchange->problem.status / 100 != 4;

    party_work_for(NULL);
    if (caller)
        TEXT_SET(exchange->user, text_if_any(caller->id) ?: "operator");
    if (caller && exchange->problem.status != 429)
        return;
    http_release_hold(exchange);
    exchange->is_expendable = true;
    exchange->pause_ms =
        (is_probe ? caller_pace_probe : caller_pace_answer)(or_stranger(caller, exchange));
}
