#include "cli/commands/move.h"

#include "cli/core/wait.h"

int place_options(struct invocation *call, json_t *body)
{
    int r = text_option(call, OPTION_POOL, body, "pool");

    r = r ?: text_option(call, OPTION_ZONE, body, "zone");
    return r ?: text_option(call, OPTION_NODE, body, "node");
}

int request_move(struct invocation *call, const char *collection, const struct column *columns)
{
    json_auto_t *body = json_object();

    return place_options(call, body)
               ?: request_and_wait(
                      call, "POST",
                      CLIENT_PATH("tenants", call->tenant, collection, call->operand, "move"), body,
                      collection, columns);
}

int cancel_move(struct invocation *call, const char *collection)
{
    return client_call(&call->client, "DELETE",
                       CLIENT_PATH("tenants", call->tenant, collection, call->operand, "move"),
                       NULL, NULL, &call->error);
}
