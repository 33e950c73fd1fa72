#include "cli/commands/qos_options.h"

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"QOS", "qos", .format = CELL_SETTINGS},
    {0},
};

/* Takes over the body. */
static int send_policy(struct invocation *call, const char *method, struct client_path path,
                       json_t *body)
{
    json_auto_t *owned = body;
    int r = qos_options(call, owned);

    return r < 0 ? r : request_change(call, method, path, json_incref(owned), columns);
}

static int create_policy(struct invocation *call)
{
    return send_policy(call, "POST", CLIENT_PATH("qos-policies"),
                       json_pack("{s:s}", "name", call->operand));
}

static int set_policy(struct invocation *call)
{
    return send_policy(call, "PATCH", CLIENT_PATH("qos-policies", call->operand), json_object());
}

static int list_policies(struct invocation *call)
{
    return request_list(call, CLIENT_PATH("qos-policies"), columns);
}

static int show_policy(struct invocation *call)
{
    return request_show(call, CLIENT_PATH("qos-policies", call->operand), columns);
}

static int delete_policy(struct invocation *call)
{
    return request_delete(call, CLIENT_PATH("qos-policies", call->operand));
}

static const struct command commands[] = {
    {"create", "NAME", "Creates a QoS policy.", .required = WITH(QOS), .run = create_policy},
    {"list", NULL, "Lists the policies.", .run = list_policies},
    {"show", "NAME", "Shows a policy.", .run = show_policy},
    {"set", "NAME", "Changes a policy, for all that have it.", .required = WITH(QOS),
     .run = set_policy},
    {"delete", "NAME", "Deletes a policy that nothing has.", .run = delete_policy},
};

const struct command_group policy_group = {"policy", "named QoS settings for tenants and volumes",
                                           commands, ARRAY_COUNT(commands)};
