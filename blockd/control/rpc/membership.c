#include "blockd/control/rpc/membership.h"

#include <string.h>

#include "blockd/control/listen_cluster.h"
#include "blockd/control/rpc/errors.h"
#include "blockd/control/rpc/status.h"
#include "blockd/control/state/change.h"

static int join(struct http_exchange *exchange, const char *epoch, const char *address,
                const char *pin)
{
    struct node *node = exchange->context;
    struct node_history history;
    struct error error;
    int r = change_read_history(node, &history);

    if (r < 0)
        return r;
    if (*history.epoch && strcmp(history.epoch, epoch) != 0)
        return http_fail(exchange, 409, "epoch_mismatch",
                         "This node belongs to another catalog. To join this one, it needs an "
                         "empty state directory and empty pools.");
    if (cluster_listen_at(node, address, &error) < 0)
        return http_fail(exchange, 400, "invalid_request", "The node %s.", error.text);
    return cluster_store_membership(node, address, pin);
}

int rpc_put_membership(struct http_exchange *exchange)
{
    const char *epoch = NULL, *address = NULL, *pin = NULL;
    struct node *node = exchange->context;
    struct json_fields fields;

    if (*exchange->peer)
        return http_fail(exchange, 403, "forbidden", "Only the node's own machine may do this.");
    int r = http_fields(exchange, &fields);
    if (r < 0)
        return r;
    json_field_id(&fields, "epoch", JSON_REQUIRED, "epo", &epoch);
    json_field_string(&fields, "address", JSON_REQUIRED, ENDPOINT_TEXT_SIZE - 1, &address);
    json_field_string(&fields, "pin", JSON_REQUIRED, KEY_PIN_SIZE, &pin);
    if (pin && !key_pin_is_valid(pin))
        json_field_refuse(&fields, "pin", "must be a SHA-256 in base64");
    r = http_fields_finish(exchange, &fields);
    if (r < 0)
        return r;
    pthread_mutex_lock(&node->membership_lock);
    r = join(exchange, epoch, address, pin);
    pthread_mutex_unlock(&node->membership_lock);
    return r < 0 ? rpc_report_failure(exchange, r) : rpc_get_node(exchange);
}
