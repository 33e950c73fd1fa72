#include "api/catalog/audit.h"
#include "api/http/reply.h"
#include "api/rest/handlers.h"
#include "model/record_json.h"

/* Where the operator and the hosts connect from is not a tenant's business. And what they were
 * refused may have named another tenant's objects. */
static json_t *render_for_tenant(UNUSED const struct listing *listing, void *record)
{
    struct audit_event *event = record;
    bool is_own = text_equals(event->role, role_names[ROLE_ADMIN]) ||
                  text_equals(event->role, role_names[ROLE_READER]);

    if (!is_own)
        TEXT_SET(event->address, NULL);
    if (!is_own && event->outcome == OUTCOME_REFUSED)
        *event->host_id = *event->object_id = '\0';
    return record_show(&audit_event_type, SHOWN, event);
}

static bool keeps(const struct request *request, const void *record)
{
    const struct audit_event *event = record;
    bool has_id = false;

    for (const char *const *id = LIST(event->request_id, event->token_id, event->tenant_id,
                                      event->host_id, event->volume_id, event->object_id);
         *id; id++)
        has_id |= query_allows(request, "id", *id);
    return has_id && query_allows(request, "outcome", outcome_names[event->outcome]);
}

/* Leaves the position as it is if the parameter is absent. */
static int read_time(struct request *request, const char *name, char position[AUDIT_POSITION_SIZE])
{
    const char *text = http_query(request->http, name);
    struct tm parts = {0};

    if (!text)
        return 0;
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    rest = rest ? strptime(rest, "%z", &parts) : NULL;
    if (!rest || *rest)
        return refuse(
            &request->op, "invalid_request",
            "The parameter '%s' must be a time like 2030-01-31T12:00:00Z, with any '+' as %%2B.",
            name);
    long offset = parts.tm_gmtoff;
    audit_position_at(position, timegm(&parts) - offset);
    return 0;
}

int list_audit(struct request *request)
{
    /* A position starts with a hex digit, so "g" is after all of them. */
    char since[AUDIT_POSITION_SIZE] = "", until[AUDIT_POSITION_SIZE] = "g";
    const char *tenant_id = request->op.subject.tenant_id;
    const struct listing listing = {*tenant_id ? &audit_list_of_tenant : &audit_list,
                                    tenant_id,
                                    until,
                                    .after = since,
                                    .keeps = keeps,
                                    .render =
                                        op_is_operator(&request->op) ? NULL : render_for_tenant};
    int r = read_time(request, "since", since) ?: read_time(request, "until", until);

    return r ?: reply_listing(request, &listing);
}
