#include "api/rest/audit.h"

#include <string.h>
#include <time.h>

#include "api/http/reply.h"

#define SELECT_EVENTS                                                                              \
    "SELECT request_id, token_id, tenant_id, host_id, volume_id, object_id, role, address,"        \
    " action, outcome, code, at, status, body, position FROM audit"

enum column {
    REQUEST_ID,
    OBJECT_ID = 5, /* all up to here are IDs */
    ROLE,
    ADDRESS,
    ACTION,
    OUTCOME,
    CODE, /* and all up to here are texts */
    AT,
    STATUS,
    BODY,
};

static json_t *render_event(struct sql_row *row)
{
    json_int_t status = sql_int(row, STATUS);
    json_auto_t *event = json_pack("{so so so?}", "at", render_time(sql_int(row, AT)), "status",
                                   status ? json_integer(status) : json_null(), "body",
                                   json_loads(sql_text(row, BODY), 0, NULL));

    for (int column = 0; column <= CODE; column++) {
        const char *text = sql_text(row, column);
        if (json_object_set_new(event, sql_column_name(row, column),
                                *text ? json_string(text) : json_null()) < 0)
            return NULL;
    }
    return json_incref(event);
}

/* Where the operator and the hosts connect from is not a tenant's business, and what they were
 * refused may have named another's objects. */
static json_t *render_for_tenant(struct sql_row *row)
{
    json_t *event = render_event(row);

    if (strcmp(sql_text(row, ROLE), "admin") == 0 || strcmp(sql_text(row, ROLE), "reader") == 0)
        return event;
    json_object_set_new(event, "address", json_null());
    if (strcmp(sql_text(row, OUTCOME), "refused") == 0)
        json_object_update_new(event, json_pack("{sn sn}", "host_id", "object_id"));
    return event;
}

static bool keeps(const struct request *request, struct sql_row *row)
{
    bool has_id = false;

    for (int column = REQUEST_ID; column <= OBJECT_ID; column++)
        has_id |= query_allows(request, "id", sql_text(row, column));
    return has_id && query_allows(request, "outcome", sql_text(row, OUTCOME));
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
            request, 400, "invalid_request",
            "The parameter '%s' must be a time like 2030-01-31T12:00:00Z, with any '+' as %%2B.",
            name);
    long offset = parts.tm_gmtoff;
    audit_position_at(position, timegm(&parts) - offset);
    return 0;
}

int audit_list(struct request *request)
{
    char since[AUDIT_POSITION_SIZE] = "", until[AUDIT_POSITION_SIZE] = "g";
    struct listing listing = {
        request->caller.role == ROLE_OPERATOR ? render_event : render_for_tenant,
        keeps,
        SELECT_EVENTS " WHERE position > $1 AND position < $4 ORDER BY position LIMIT $2",
        request->tenant_id,
        since,
        until};
    int r = read_time(request, "since", since);

    if (r == 0)
        r = read_time(request, "until", until);
    if (*request->tenant_id)
        listing.sql = SELECT_EVENTS " WHERE tenant_id = $3 AND position > $1 AND position < $4"
                                    " ORDER BY position LIMIT $2";
    return r < 0 ? r : reply_listing(request, &listing);
}
