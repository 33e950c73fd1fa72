#include "blockd/control/listen_nbd.h"

#include <arpa/inet.h>
#include <limits.h>
#include <string.h>

#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/protocols.h"
#include "blockd/control/state/grants.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/state/tenants.h"
#include "common/hex.h"
#include "common/index.h"
#include "common/log.h"

static struct attachment *find_unfenced(struct node *node, const char *id)
{
    struct attachment *attachment = index_find(&node->attachments, id);

    return attachment && !attachment->fence_sent ? attachment : NULL;
}

static int find_export(void *context, const char *name, struct nbd_export *export)
{
    struct node *node = context;

    if (export_verify(&node->key, name, export->attachment_id) < 0)
        return -ENOENT;
    NODE_LOCKED(node);
    const struct attachment *attachment = find_unfenced(node, export->attachment_id);
    if (!attachment)
        return -ENOENT;
    memcpy(export->tenant_id, attachment->session->tenant->id, sizeof(export->tenant_id));
    export->size_bytes = attachment->volume->size_bytes;
    export->block_bytes = attachment->volume->block_bytes;
    export->read_only = attachment->mode == ACCESS_READ_ONLY;
    return 0;
}

static int check_export(void *context, const char *attachment_id)
{
    struct node *node = context;
    NODE_LOCKED(node);
    const struct attachment *attachment = find_unfenced(node, attachment_id);

    return attachment ? grant_check_nbd_locked(node, attachment->session) : -ENOENT;
}

static int join_export(void *context, const char *attachment_id, struct attachment_user *user,
                       void **session)
{
    struct node *node = context;
    NODE_LOCKED(node);
    struct attachment *attachment = find_unfenced(node, attachment_id);
    int r = attachment ? grant_check_nbd_locked(node, attachment->session) : -ENOENT;

    if (r < 0)
        return r;
    grant_nbd_joined_locked(node, attachment->session);
    session_join(attachment, user);
    *session = attachment->session;
    return 0;
}

static void leave_export(void *context, void *session)
{
    struct node *node = context;
    NODE_LOCKED(node);

    grant_nbd_left_locked(node, session);
    session_free_if_gone_locked(node, session);
}

static void derive_key(void *context, const char *attachment_id, uint8_t key[EXPORT_KEY_BYTES])
{
    export_tls_key(key, &((struct node *)context)->key, attachment_id);
}

static int open_listeners(struct node *node, struct error *error)
{
    static const struct nbd_server_ops ops = {find_export, check_export, join_export, leave_export,
                                              derive_key};
    const struct options *options = node->options;

    if (!options->nbd_listener_count)
        return 0;
    int r = nbd_server_new(&ops, node, options->nbd_connections, &node->nbd);
    if (r < 0)
        return error_set(error, r, "cannot set up NBD: %s", strerror(-r));
    for (size_t i = 0; r == 0 && i < options->nbd_listener_count; i++)
        r = socket_server_listen(nbd_server_sockets(node->nbd), &options->nbd_listeners[i], false,
                                 error);
    return r;
}

static size_t log_listeners(const struct node *node)
{
    const struct options *options = node->options;
    char endpoint[ENDPOINT_TEXT_SIZE];

    for (size_t i = 0; i < options->nbd_listener_count; i++) {
        const struct socket_listener_config *listener = &options->nbd_listeners[i];
        log_info("serving NBD on %s, with TLS %s",
                 listener->address.socket_path
                     ?: endpoint_format(endpoint, &listener->address.endpoint),
                 tls_name(listener->tls_required));
    }
    return options->nbd_listener_count;
}

/* A client cannot connect to a wildcard address, so the machine's host name is given instead. */
static const char *name_host(char text[HOST_NAME_MAX + 1], const union endpoint *endpoint)
{
    if (endpoint_is_wildcard(endpoint))
        return gethostname(text, HOST_NAME_MAX + 1) == 0 ? text : NULL;
    return endpoint_format_host(text, endpoint);
}

static json_t *describe_listener(const struct socket_listener_config *listener)
{
    const struct listen_address *address = &listener->address;
    const char *tls = tls_name(listener->tls_required);
    char host[HOST_NAME_MAX + 1];

    if (address->socket_path)
        return json_pack("{s:s, s:s}", "path", address->socket_path, "tls", tls);
    return json_pack("{s:s, s:i, s:s}", "host", name_host(host, &address->endpoint), "port",
                     (int)endpoint_port(&address->endpoint), "tls", tls);
}

static int describe(struct node *node, json_t *addresses)
{
    int failed = 0;

    for (size_t i = 0; i < node->options->nbd_listener_count; i++)
        failed |=
            json_array_append_new(addresses, describe_listener(&node->options->nbd_listeners[i]));
    return failed;
}

static struct socket_server *sockets_of(struct node *node)
{
    return node->nbd ? nbd_server_sockets(node->nbd) : NULL;
}

static void stop(struct node *node)
{
    nbd_server_free(node->nbd);
}

const struct listener_protocol nbd_listeners = {
    .status_field = "nbd",
    .listen = open_listeners,
    .log_listeners = log_listeners,
    .describe = describe,
    .thread_title = "the NBD thread",
    .sockets = sockets_of,
    .stop = stop,
};

void attachment_export(const struct node *node, const char *id, struct issued_export *issued)
{
    uint8_t key[EXPORT_KEY_BYTES];

    export_name(issued->name, &node->key, id);
    export_tls_key(key, &node->key, id);
    hex_encode(issued->tls_key, key, sizeof(key));
}
