#include "model/audit_event.h"

const char *const outcome_names[] = {"done", "refused", "failed", "unfinished", NULL};

static size_t dump_body(struct audit_event *event, const json_t *body)
{
    return json_dumpb(body, event->body, AUDIT_BODY_MAX_BYTES, JSON_COMPACT);
}

/* Of all that a request can hold, only labels come near the bound. */
void audit_event_set_body(struct audit_event *event, const json_t *body)
{
    size_t length = dump_body(event, body);

    if (length > AUDIT_BODY_MAX_BYTES && json_object_get(body, "labels")) {
        json_auto_t *copy = json_deep_copy(body);

        json_object_set_new(copy, "labels", json_string("omitted"));
        length = dump_body(event, copy);
    }
    event->body[length > AUDIT_BODY_MAX_BYTES ? 0 : length] = '\0';
}

#define RECORD struct audit_event

/* The table stores what is absent as an empty text or 0, and only a body as NULL. */
static const struct field fields[] = {
    {FIELD(at, TIME, SHOWN)},
    {FIELD(status, COUNT, NULLABLE | SHOWN)},
    {FIELD(body, JSON, NULLABLE | SHOWN)},
    {FIELD(request_id, TEXT, NULLABLE | SHOWN)},
    {FIELD(token_id, TEXT, NULLABLE | SHOWN)},
    {FIELD(tenant_id, TEXT, NULLABLE | SHOWN)},
    {FIELD(host_id, TEXT, NULLABLE | SHOWN)},
    {FIELD(volume_id, TEXT, NULLABLE | SHOWN)},
    {FIELD(object_id, TEXT, NULLABLE | SHOWN)},
    {FIELD(role, TEXT, NULLABLE | SHOWN)},
    {FIELD(address, TEXT, NULLABLE | SHOWN)},
    {FIELD(action, TEXT, SHOWN)},
    {FIELD(outcome, CHOICE, SHOWN), .choices = outcome_names},
    {FIELD(code, TEXT, NULLABLE | SHOWN)},
};

const struct record_type audit_event_type = RECORD_TYPE(fields);
