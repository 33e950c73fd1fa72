#include "cli/core/request.h"
#include "common/macros.h"

static int list_sessions(struct invocation *call)
{
    static const struct column columns[] = {
        {"ID", .key = "id"},
        {"HOST", .key = "host"},
        {"PROTOCOL", .key = "protocol"},
        {"NODE", .key = "node_id"},
        {"DEDICATED", .key = "dedicated"},
        {"STATE", .key = "state"},
        {0},
    };

    return request_list(call, CLIENT_PATH("tenants", call->tenant, "sessions"), columns);
}

/* A request without `replaces` changes nothing, and gives the newest generation. A second request
 * then replaces that generation. */
static int rotate_secrets(struct invocation *call)
{
    static const struct column columns[] = {{"GENERATION", .key = "generation"}, {0}};
    const struct client_path path =
        CLIENT_PATH("tenants", call->tenant, "sessions", call->operand, "credentials");
    json_auto_t *nothing = json_object(), *present = NULL;
    int r = client_call(&call->client, "POST", path, nothing, &present, &call->error);

    if (r < 0)
        return r;
    if (!json_object_get(present, "host_secret") && !json_object_get(present, "tls_key"))
        return usage_error(
            call, "only an NVMe session that authenticates or runs over TCP has secrets to rotate");
    return request_change(call, "POST", path,
                          json_pack("{sO sb}", "replaces", json_object_get(present, "generation"),
                                    "force", switch_is_on(call, OPTION_FORCE)),
                          columns);
}

static const struct command commands[] = {
    {"list", NULL, "Lists the tenant's sessions.", .needs_tenant = true, .run = list_sessions},
    {"rotate", "ID", "Issues new secrets for an NVMe session.",
     "The old ones work until the host has shown the new. The agent sees to that, and so does a\n"
     "repeated `volume map`. --force revokes them at once, which cuts the host off.",
     .optional = WITH(FORCE), .needs_tenant = true, .run = rotate_secrets},
};

const struct command_group session_group = {"session", "a tenant's sessions", commands,
                                            ARRAY_COUNT(commands)};
