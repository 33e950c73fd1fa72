/* GET /v1/node: what the node is, and where clients reach it. */
#include <arpa/inet.h>
#include <limits.h>

#include "blockd/control/node.h"
#include "blockd/control/routes.h"
#include "common/index.h"

enum {
    FAILED_VOLUMES_MAX = 10000
};

static json_t *describe_path(const struct listener_config *path)
{
    char text[RTRS_ADDRESS_TEXT_SIZE];

    return json_pack("{s:s, s:i, s:s}", "address", rtrs_address_format(text, &path->address),
                     "port", (int)rtrs_address_port(&path->address), "keys", keys_name(path->keys));
}

/* A wildcard is no address to connect to, so it is given as the machine's name. */
static const char *name_host(char text[HOST_NAME_MAX + 1], const union endpoint *endpoint)
{
    bool is_ipv4 = endpoint->any.sa_family == AF_INET;

    if (is_ipv4 ? endpoint->ipv4.sin_addr.s_addr == INADDR_ANY
                : IN6_IS_ADDR_UNSPECIFIED(&endpoint->ipv6.sin6_addr))
        return gethostname(text, HOST_NAME_MAX + 1) == 0 ? text : NULL;
    return inet_ntop(endpoint->any.sa_family,
                     is_ipv4 ? (const void *)&endpoint->ipv4.sin_addr : &endpoint->ipv6.sin6_addr,
                     text, HOST_NAME_MAX + 1);
}

static json_t *describe_nbd_listener(const struct nbd_listener_config *listener)
{
    const struct listen_address *address = &listener->address;
    const char *tls = tls_name(listener->tls_required);
    char host[HOST_NAME_MAX + 1];

    if (address->socket_path)
        return json_pack("{s:s, s:s}", "path", address->socket_path, "tls", tls);
    return json_pack("{s:s, s:i, s:s}", "host", name_host(host, &address->endpoint), "port",
                     (int)endpoint_port(&address->endpoint), "tls", tls);
}

/* A pool that cannot be measured shows no space. */
static json_t *describe_pool(struct pool *pool)
{
    struct pool_space space = {0};

    bool is_full = pool->ops->space(pool, &space) == 0 && space.free_bytes < POOL_FULL_BYTES;
    return json_pack("{s:s, s:s, s:i, s:I, s:I, s:b, s:b, s:I}", "name", pool->name, "cache",
                     cache_name(pool->write_back), "block_bytes", (int)pool->block_bytes,
                     "total_bytes", (json_int_t)space.total_bytes, "free_bytes",
                     (json_int_t)space.free_bytes, "full", is_full, "reflinks", pool->has_reflinks,
                     "max_volume_bytes", (json_int_t)pool->max_volume_bytes);
}

static void note_if_failed(void *object, void *failed)
{
    struct volume *volume = object;

    if (atomic_load(&volume->failed) && json_array_size(failed) < FAILED_VOLUMES_MAX)
        json_array_append_new(failed, json_string(volume->id));
}

static json_t *list_failed_volumes(struct node *node)
{
    json_t *failed = json_array();
    NODE_LOCKED(node);

    index_for_each(&node->volumes, note_if_failed, failed);
    return failed;
}

int control_get_node(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    struct node_history history;
    json_auto_t *paths = json_array(), *nbd = json_array(), *pools = json_array();
    int failed = 0, r = change_read_history(node, &history);

    if (r < 0)
        return r;
    for (size_t i = 0; i < node->advertised_count; i++)
        failed |= json_array_append_new(paths, describe_path(&node->advertised[i]));
    for (size_t i = 0; i < node->options->nbd_listener_count; i++)
        failed |=
            json_array_append_new(nbd, describe_nbd_listener(&node->options->nbd_listeners[i]));
    for (size_t i = 0; i < node->pool_count; i++)
        failed |= json_array_append_new(pools, describe_pool(node->pools[i]));
    if (failed)
        return -ENOMEM;
    return http_reply(exchange, 200,
                      json_pack("{ss ss ss? sI sI sb sO sO sO so}", "id", node->id, "version",
                                BERTH_VERSION, "epoch", *history.epoch ? history.epoch : NULL,
                                "restores", (json_int_t)history.restores, "generation",
                                (json_int_t)history.generation, "restored", history.restored,
                                "rdma", paths, "nbd", nbd, "pools", pools, "failed_volumes",
                                list_failed_volumes(node)));
}
