#include "api/http/outcome.h"

#include <stdio.h>
#include <string.h>

#include "common/log.h"

enum {
    STRANGERS_PER_SECOND = 10,
    THROTTLED_PER_SECOND = 1,
};

static void describe(struct request *request, int result)
{
    const struct problem *problem = &request->http->problem;
    struct audit_event *event = &request->event;

    event->status = result >= 0 ? request->http->status : problem->status ?: 500;
    event->code = result >= 0 ? NULL : problem->status ? problem->code : "internal_error";
    /* The body of a refusal has not been checked, and may hold a secret. */
    event->body = result >= 0 ? request->http->body : NULL;
    request_describe(request, result >= 0 ? "done" : event->status < 500 ? "refused" : "failed");
}

/* No rate limit bounds these two refusals, so they need their own. The metrics count them all. */
static bool is_flood(struct request *request)
{
    struct rate_limits *limits = &request->api->rate_limits;
    const struct caller *caller = &request->caller;
    char key[ID_SIZE + 1];

    if (!caller->role || request->event.status == 401)
        return rate_limit_take(limits, "strangers", STRANGERS_PER_SECOND);
    snprintf(key, sizeof(key), "!%s", *caller->tenant_id ? caller->tenant_id : caller->host_id);
    return request->event.status == 429 && rate_limit_take(limits, key, THROTTLED_PER_SECOND);
}

static void log_outcome(const struct audit_event *event, enum log_level level)
{
    const char *ids[] = {event->host_id, event->tenant_id, event->volume_id, event->object_id};
    struct error message = {""};
    char status[8];

    error_format(&message, "%s", event->action);
    for (size_t i = 0; i < ARRAY_COUNT(ids); i++) {
        if (*ids[i] && !strstr(message.text, ids[i]))
            error_format(&message, "%s %s", message.text, ids[i]);
    }
    error_format(&message, "%s by %s: %s", message.text,
                 *event->token_id ? event->token_id : "nobody", event->code ?: "done");
    snprintf(status, sizeof(status), "%u", event->status);
    log_event(level,
              (const struct log_field[]){
                  {"ACTION", event->action},
                  {"STATUS", status},
                  {"CODE", event->code},
                  {"TOKEN_ID", event->token_id},
                  {"ADDRESS", event->address},
                  {"TENANT_ID", event->tenant_id},
                  {"HOST_ID", event->host_id},
                  {"VOLUME_ID", event->volume_id},
                  {"OBJECT_ID", event->object_id},
                  {0},
              },
              message.text);
}

/* A refusal must not use up the reserve; the log has it. A change that has begun is completed. */
static int record_unless_short(struct catalog *catalog, struct audit_event *event)
{
    return !*event->position && catalog_lives_on_reserve(catalog)
               ? 0
               : audit_record(catalog->db, event);
}

int outcome_record(struct request *request, int result, bool is_change)
{
    struct audit_event *event = &request->event;
    bool is_recorded = result >= 0 && is_change && request->db;

    describe(request, result);
    result = request_end(request, is_recorded ? audit_record(request->db, event) : result);
    if (result == -ENOLINK)
        problem_format(&request->http->problem, 503, "catalog_unavailable",
                       "The catalog's database does not answer. Repeat the request later.");
    if (result == -ENOSPC && !request->http->problem.status)
        problem_format(&request->http->problem, 507, "catalog_full", CATALOG_IS_FULL);
    describe(request, result);

    bool counts = (is_change || event->status / 100 == 4) && !is_flood(request);
    if (counts && !(is_recorded && result >= 0))
        catalog_transact(request->catalog, record_unless_short(request->catalog, event));
    log_outcome(event, counts ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG);
    return result;
}
