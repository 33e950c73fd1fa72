#include "api/http/outcome.h"

#include "api/catalog/audit.h"
#include "api/core/audit_trim.h"
#include "api/http/statuses.h"
#include "common/log.h"

enum {
    UNAUTHENTICATED_PER_SECOND = 10,
    THROTTLED_PER_SECOND = 1,
};

static void describe(struct request *request, int result)
{
    struct problem *problem = request->op.problem;
    struct audit_event *event = &request->op.event;

    if (problem->code && !problem->status)
        problem->status = request->op.goes_on ? 503 : status_of_code(problem->code);
    event->status = result >= 0 ? request->http->status : problem->status ?: 500;
    TEXT_SET(event->code, result >= 0 ? NULL : problem->status ? problem->code : "internal_error");
    /* The body of a refusal has not been checked, and may hold a secret. */
    if (result < 0)
        audit_event_set_body(event, NULL);
    op_describe(&request->op, result >= 0           ? OUTCOME_DONE
                              : event->status < 500 ? OUTCOME_REFUSED
                                                    : OUTCOME_FAILED);
    if (!*event->object_id)
        TEXT_SET(event->object_id, json_optional_text(request->http->reply, "id"));
}

/* No rate limit bounds how often a 401 or a 429 is answered, so their events need a bound of their
 * own. The metrics count them all. */
static bool is_flood(struct request *request)
{
    struct rate_limits *limits = &request->api->rate_limits;
    const struct op *op = &request->op;
    char key[ID_SIZE + 1];

    if (!op->caller.role || op->event.status == 401)
        return rate_limit_take(limits, "unauthenticated", UNAUTHENTICATED_PER_SECOND);
    snprintf(key, sizeof(key), "!%s", op->caller.owner_id);
    return op->event.status == 429 && rate_limit_take(limits, key, THROTTLED_PER_SECOND);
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
    error_format(&message, "%s by %s: %s", message.text, text_if_any(event->token_id) ?: "nobody",
                 text_if_any(event->code) ?: "done");
    snprintf(status, sizeof(status), "%u", (unsigned)event->status);
    log_event(level,
              (const struct log_field[]){
                  {"ACTION", event->action},
                  {"STATUS", status},
                  {"CODE", text_if_any(event->code)},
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

/* The caller that fills a series also pays for trimming it. */
static int record(struct op *op, struct sql_db *db)
{
    int r = audit_record(db, &op->event) ?: audit_trim(op->service, db, op->event.series);

    return MIN(r, 0);
}

/* While the catalog's disk is full, a refusal is only logged, so that it does not use up the
 * reserve. The event of a change that has begun is completed in any case. */
static void record_in_own_transaction(struct request *request)
{
    struct op *op = &request->op;

    if (!*op->event.position && catalog_lives_on_reserve(op->catalog))
        return;
    if (op->caller.role)
        catalog_write(op->catalog, record(op, db));
    else
        audit_queue_add(&request->api->anonymous_events, &op->event);
}

int outcome_record(struct request *request, int result, bool is_change)
{
    struct op *op = &request->op;
    bool goes_with_change = result >= 0 && is_change && op->db;

    describe(request, result);
    result = op_end(op, goes_with_change ? record(op, op->db) : result);
    if (result == -ENOLINK)
        refusal_format(op->problem, "catalog_unavailable",
                       "The catalog's database does not answer. Repeat the request later.");
    if (result == -ENOSPC && !op_was_refused(op))
        refusal_format(op->problem, "catalog_full", CATALOG_IS_FULL);
    describe(request, result);
    bool counts = (is_change || op->event.status / 100 == 4) && !is_flood(request);
    if (counts && !(goes_with_change && result >= 0))
        record_in_own_transaction(request);
    log_outcome(&op->event, counts && party_may_log() ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG);
    return result;
}
