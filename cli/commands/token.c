#include <errno.h>
#include <string.h>

#include "cli/core/request.h"
#include "cli/output/terminal.h"

static const struct column columns[] = {
    {"ID", .key = "id"},
    {"ROLE", .key = "role"},
    {"CREATED", .key = "created_at"},
    {"EXPIRES", "expires_at", .absent = "never"},
    {0},
};

/* Whose tokens a command is about. */
struct owner {
    const char *collection, *name; /* both NULL for the operator */
};

#define OWNER_OPTIONS (WITH(HOST) | WITH(OPERATOR))
#define TOKENS_PATH(owner, ...)                                                                    \
    ((owner).name ? CLIENT_PATH((owner).collection, (owner).name, __VA_ARGS__)                     \
                  : CLIENT_PATH(__VA_ARGS__))

static bool means_operator(const struct invocation *call)
{
    const char *role = option_value(call->line, OPTION_ROLE) ?: "";

    return switch_is_on(call, OPTION_OPERATOR) || strcmp(role, "operator") == 0 ||
           strcmp(role, "monitor") == 0 || strcmp(role, "join") == 0;
}

/* $BERTH_HOST is ignored here. On a compute host, it would turn every command about a tenant's
 * token into one about a host's. */
static int find_owner(struct invocation *call, struct owner *owner)
{
    const char *host = option_value(call->line, OPTION_HOST);
    int named = !!host + means_operator(call) + switch_is_on(call, OPTION_TENANT);

    if (named > 1 || (!named && !call->tenant))
        return usage_error(
            call, "a token belongs to a tenant, a host or the operator; pass either --tenant NAME "
                  "or --host NAME, or neither with the operator's roles or --operator");
    *owner = host ? (struct owner){"hosts", host} : (struct owner){"tenants", call->tenant};
    if (means_operator(call))
        *owner = (struct owner){0};
    return 0;
}

static int read_settings(struct invocation *call, json_t *body)
{
    uint64_t seconds;
    int r = text_option(call, OPTION_ROLE, body, "role");

    if (r < 0 || !switch_is_on(call, OPTION_EXPIRES_IN))
        return r;
    r = duration_option(call, OPTION_EXPIRES_IN, &seconds);
    /* Fail if the expiry cannot be added, or the token would last for ever by accident. */
    if (r == 0 && json_object_set_new(body, "expires_in_seconds", json_integer(seconds)) < 0)
        return client_fail(&call->error, -ENOMEM, "out of memory");
    return r;
}

static int create_token(struct invocation *call)
{
    json_auto_t *body = json_object(), *reply = NULL;
    struct owner owner;
    int r = find_owner(call, &owner) ?: read_settings(call, body);

    if (r < 0)
        return r;
    r = client_call(&call->client, "POST", TOKENS_PATH(owner, "tokens"), body, &reply,
                    &call->error);
    if (r < 0)
        return r;

    const char *id, *secret;
    if (json_unpack(reply, "{s:s, s:s}", "id", &id, "token", &secret) < 0)
        return client_fail(&call->error, -EPROTO, "the API's reply holds no token");
    if (call->json) {
        json_print(reply);
        return 0;
    }
    terminal_note("issued %s; its secret is shown only this once", id);
    terminal_line(secret);
    return 0;
}

static int list_tokens(struct invocation *call)
{
    struct owner owner;
    int r = find_owner(call, &owner);

    return r < 0 ? r : request_list(call, TOKENS_PATH(owner, "tokens"), columns);
}

static int revoke_token(struct invocation *call)
{
    json_auto_t *tokens = NULL;
    struct owner owner;
    int r = find_owner(call, &owner);

    if (r < 0)
        return r;
    r = client_list(&call->client, TOKENS_PATH(owner, "tokens"), &tokens, &call->error);
    if (r < 0)
        return r;
    /* For an unknown ID the API would report success, and the token that was meant would stay
     * valid. The message does not quote the operand, because people paste the secret here. */
    if (!client_find_item(tokens, "id", call->operand))
        return client_fail(&call->error, -ENOENT,
                           "%s has no token with that ID, so nothing was "
                           "revoked; see `berthctl token list`",
                           owner.name ?: "the operator");
    return client_call(&call->client, "DELETE", TOKENS_PATH(owner, "tokens", call->operand), NULL,
                       NULL, &call->error);
}

static const struct command commands[] = {
    {"create", NULL, "Issues a token for the tenant or a host, and prints its secret.",
     "With the role monitor, join or operator, the token is the operator's own.",
     .optional = WITH(HOST) | WITH(ROLE) | WITH(EXPIRES_IN), .run = create_token},
    {"list", NULL, "Lists the tokens of the tenant, a host or the operator.",
     .optional = OWNER_OPTIONS, .run = list_tokens},
    {"revoke", "ID", "Revokes a token of the tenant, a host or the operator.",
     .optional = OWNER_OPTIONS, .run = revoke_token},
};

const struct command_group token_group = {"token", "API tokens of tenants, hosts and the operator",
                                          commands, ARRAY_COUNT(commands)};
