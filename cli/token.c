#include <errno.h>

#include "cli/request.h"
#include "cli/terminal.h"

static const struct column columns[] = {
    {"ID", .key = "id"},
    {"ROLE", .key = "role"},
    {"CREATED", .key = "created_at"},
    {0},
};

/* Whose tokens a command is about. */
struct owner {
    const char *collection, *name;
};

#define TOKENS(owner) (owner).collection, (owner).name, "tokens"

/* Not $BERTH_HOST: on a compute host it would turn every tenant's token into a host's. */
static int find_owner(struct invocation *call, struct owner *owner)
{
    const char *host = option_value(call->line, OPTION_HOST);

    if (host ? switch_is_on(call, OPTION_TENANT) : !call->tenant)
        return usage_error(call, "a token belongs to a tenant or a host; pass either --tenant NAME "
                                 "or --host NAME");
    *owner = host ? (struct owner){"hosts", host} : (struct owner){"tenants", call->tenant};
    return 0;
}

static int create_token(struct invocation *call)
{
    json_auto_t *body = json_object(), *reply = NULL;
    struct owner owner;
    int r = find_owner(call, &owner);

    if (r < 0)
        return r;
    r = client_call(&call->client, "POST", CLIENT_PATH(TOKENS(owner)), body, &reply, &call->error);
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

    return r < 0 ? r : request_list(call, CLIENT_PATH(TOKENS(owner)), columns);
}

static int revoke_token(struct invocation *call)
{
    json_auto_t *tokens = NULL;
    struct owner owner;
    int r = find_owner(call, &owner);

    if (r < 0)
        return r;
    r = client_list(&call->client, CLIENT_PATH(TOKENS(owner)), &tokens, &call->error);
    if (r < 0)
        return r;
    /* The API would answer "gone", and the token that was meant would stay valid. The operand is
     * not quoted, because people paste the secret here. */
    if (!client_find_item(tokens, "id", call->operand))
        return client_fail(&call->error, -ENOENT,
                           "%s has no token with that ID, so nothing was "
                           "revoked; see `berthctl token list`",
                           owner.name);
    return client_call(&call->client, "DELETE", CLIENT_PATH(TOKENS(owner), call->operand), NULL,
                       NULL, &call->error);
}

static const struct command commands[] = {
    {"create", NULL, "Issues a token for the tenant or a host, and prints its secret.",
     .optional = WITH(HOST), .run = create_token},
    {"list", NULL, "Lists the tokens of the tenant or a host.", .optional = WITH(HOST),
     .run = list_tokens},
    {"revoke", "ID", "Revokes a token of the tenant or a host.", .optional = WITH(HOST),
     .run = revoke_token},
};

const struct command_group token_group = {"token", "API tokens of tenants and hosts", commands,
                                          ARRAY_COUNT(commands)};
