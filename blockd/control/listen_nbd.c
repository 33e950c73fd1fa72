#include "blockd/control/listen_nbd.h"

#include <string.h>

#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/state/grants.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/state/tenants.h"
#include "common/hex.h"
#include "common/index.h"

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

int node_listen_for_nbd(struct node *node, struct error *error)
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
        r = nbd_server_listen(node->nbd, &options->nbd_listeners[i], error);
    return r;
}

void attachment_export(const struct node *node, const char *id, struct issued_export *issued)
{
    uint8_t key[EXPORT_KEY_BYTES];

    export_name(issued->name, &node->key, id);
    export_tls_key(key, &node->key, id);
    hex_encode(issued->tls_key, key, sizeof(key));
}
