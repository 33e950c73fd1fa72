#include <time.h>

#include "cli/core/request.h"
#include "common/units.h"

enum {
    TIME_TEXT_SIZE = 32
};

/* The first column is left out when the events are those of one tenant. */
static const struct column columns[] = {
    {"TENANT", .key = "tenant_id"},
    {"AT", .key = "at"},
    {"ROLE", .key = "role"},
    {"TOKEN", .key = "token_id"},
    {"OUTCOME", .key = "outcome"},
    {"CODE", .key = "code"},
    {"OBJECT", "object_id", .sibling = "volume_id"},
    {"ACTION", .key = "action"},
    {0},
};

/* Gives the option's time in RFC 3339, or NULL if it is not given. A text that looks like RFC 3339
 * already is passed on, for the API to check. */
static int time_option(struct invocation *call, enum option_id id, char buffer[TIME_TEXT_SIZE],
                       const char **when)
{
    const char *text = option_value(call->line, id);
    uint64_t seconds;
    struct tm parts;

    *when = text;
    if (!text || strptime(text, "%Y-%m-%dT%H:%M:%S", &parts))
        return 0;
    if (parse_duration(text, &seconds) < 0)
        return usage_error(call, "--%s takes %s, not '%s'", option_specs[id].name,
                           option_specs[OPTION_SINCE].help, text);
    time_t then = time(NULL) - (time_t)seconds;
    strftime(buffer, TIME_TEXT_SIZE, "%FT%TZ", gmtime_r(&then, &parts));
    *when = buffer;
    return 0;
}

static int list_events(struct invocation *call)
{
    char since_buffer[TIME_TEXT_SIZE], until_buffer[TIME_TEXT_SIZE];
    const char *tenant, *since, *until;
    int r = tenant_or_all(call, &tenant);

    if (r == 0)
        r = time_option(call, OPTION_SINCE, since_buffer, &since);
    if (r == 0)
        r = time_option(call, OPTION_UNTIL, until_buffer, &until);
    if (r != 0)
        return r;
    struct client_path path =
        tenant ? CLIENT_PATH("tenants", tenant, "audit") : CLIENT_PATH("audit");
    return request_list(call,
                        CLIENT_QUERY(path, "since", since, "until", until, "id",
                                     option_value(call->line, OPTION_ID), "outcome",
                                     option_value(call->line, OPTION_OUTCOME)),
                        tenant ? columns + 1 : columns);
}

static const struct command command = {
    .summary = "Lists changes and refusals, oldest first.",
    .details = "It shows the tenant's, or everyone's with --all or without a tenant. --json "
               "adds\nthe request's ID, address and body. The action trim says that events have\n"
               "been removed early, to keep a flood within its share.",
    .optional = WITH(SINCE) | WITH(UNTIL) | WITH(ID) | WITH(OUTCOME) | WITH(ALL),
    .run = list_events,
};

const struct command_group audit_group = {"audit", "who changed what, and who was refused",
                                          &command, 1};
