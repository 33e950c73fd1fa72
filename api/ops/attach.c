#include "api/ops/attach.h"

#include "api/catalog/attachments.h"
#include "api/catalog/hosts.h"
#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/pools.h"
#include "api/core/catalog_share.h"
#include "api/core/push.h"
#include "api/core/session_slots.h"
#include "api/core/volume_rules.h"
#include "api/core/warnings.h"
#include "api/ops/auto_protocol.h"
#include "api/ops/credentials.h"

enum {
    ATTACHMENTS_PER_VOLUME_MAX = 256
};

/* A tenant finds only the hosts that allow it. The operator finds all, and a new name from the
 * operator adds an unregistered host. */
static int find_host(struct op *op, const struct attach_order *order, struct host *host)
{
    int r = hosts_load(op->db, order->host, host);

    if (r == 0 && !op_is_operator(op))
        r = hosts_allows(op->db, host->id, order->tenant_id) ?: -ENOENT;
    if (r == -ENOENT && op_is_operator(op) && !id_is_valid(order->host, NULL)) {
        *host = host_new();
        host->registered = false;
        TEXT_SET(host->name, order->host);
        r = hosts_insert(op->db, host);
    }
    if (r == -ENOENT)
        return refuse(
            op, "not_found",
            "The host '%s' does not exist, or the operator has not allowed the tenant on it.",
            order->host);
    if (r >= 0)
        TEXT_SET(op->subject.host_id, host->id);
    return MIN(r, 0);
}

static int load_serving_node(struct op *op, const char *node_id, enum protocol protocol,
                             struct storage_node *node)
{
    return nodes_load(op->db, node_id, node)
               ?: protocol_require_served(op->problem, node, protocol);
}

/* `found` is the attachment that an earlier order has made, or NULL. "auto" takes that as it is,
 * so that the request can be repeated whatever the host and the node have reported since. */
static int settle_protocol(struct op *op, struct attach_order *order, const struct host *host,
                           const struct volume *volume, const struct attachment *found)
{
    struct storage_node node;
    int r = 0;

    if (order->is_auto && found)
        order->protocol = found->protocol;
    else if (order->is_auto)
        r = protocol_choose(op, host, volume, &order->protocol);
    order->dedicated |= !protocol_has(order->protocol, PROTOCOL_SHARES_SESSIONS);
    return r ?: load_serving_node(op, volume->node_id, order->protocol, &node);
}

static int check_repeat(struct op *op, const struct attach_order *order,
                        const struct attachment *found)
{
    if (found->state == ATTACHMENT_DETACHING)
        return refuse(op, "operation_in_progress",
                      "The volume is being detached from %s. Repeat the request later.",
                      attachment_user(found).text);
    if (found->mode == order->mode && found->protocol == order->protocol &&
        (!order->chooses_session || found->dedicated == order->dedicated))
        return 0;
    return refuse(op, "attachment_differs",
                  "The volume is in use by %s with 'protocol' %s, 'mode' %s and 'dedicated' %s. "
                  "Detach it to change them.",
                  attachment_user(found).text, protocol_names[found->protocol],
                  attachment_mode_names[found->mode], found->dedicated ? "true" : "false");
}

/* A writer counts in every state, since it can write until the node has confirmed its fence. */
static int check_writers(struct op *op, const struct attach_order *order)
{
    AUTO(records_done) struct records writers = {0};
    struct attachment first, second;
    int r = attachments_select_of_volume(op->db, order->volume_id, true, &writers)
                ?: records_next(&writers, &first);

    if (r <= 0)
        return r;
    r = records_next(&writers, &second);
    if (r > 0) {
        const struct attachment_user a = attachment_user(&first), b = attachment_user(&second);
        bool in_order = strcmp(a.text, b.text) < 0;

        return refuse(op, "writer_conflict",
                      "The volume is being written by %s and %s. Detach one first.",
                      in_order ? a.text : b.text, in_order ? b.text : a.text);
    }
    if (r == 0 && order->mode == MODE_RW)
        return refuse(op, "writer_conflict",
                      "The volume is being written by %s. Detach that first, or use the "
                      "mode 'ro' or 'migration'.",
                      attachment_user(&first).text);
    return r;
}

/* A client shares its request slots across a session. So a throttled volume would stall the others,
 * and a busy one would take the slots that a reservation needs. */
static bool needs_own_session(const struct attach_order *order, const struct volume *volume)
{
    const struct qos qos = volume_qos(volume);

    return order->dedicated ||
           (!order->chooses_session && (qos_has_limit(&qos) || qos_has_reservation(&qos)));
}

static int check_may_attach(struct op *op, const struct attach_order *order,
                            const struct volume *volume, const struct node_pool *pool)
{
    struct tenant tenant;
    uint64_t count = 0;
    int r = volume_require_unfailed(op, volume);

    if (r == 0 && order->mode != MODE_RO)
        r = check_writers(op, order);
    /* Without reflinks, a copy reads the volume itself. */
    if (r == 0 && order->mode != MODE_RO && *pool->type && !pool->has_reflinks)
        r = volume_require_unread(op, volume->id, "attached for writing");
    r = r ?: tenant_load_unless_deleting(op, order->tenant_id, &tenant);
    if (r == 0 && needs_own_session(order, volume))
        r = catalog_share_require_session(op, &tenant);
    r = r ?: attachments_count(op->db, volume->id, &count);
    if (count >= ATTACHMENTS_PER_VOLUME_MAX)
        return refuse(op, "limit_reached", "The volume has reached its limit of %d attachments.",
                      ATTACHMENTS_PER_VOLUME_MAX);
    return r;
}

static int add(struct op *op, const struct attach_order *order, const struct volume *volume,
               const struct host *host, struct attachment *attachment)
{
    struct node_pool pool = {0}; /* stays without traits if the node no longer lists it */

    *attachment = (struct attachment){.protocol = order->protocol,
                                      .mode = order->mode,
                                      .dedicated = needs_own_session(order, volume),
                                      .created_at = time(NULL)};
    kind_new_id(KIND_ATTACHMENT, attachment->id);
    TEXT_SET(attachment->tenant_id, volume->tenant_id);
    TEXT_SET(attachment->volume_id, volume->id);
    TEXT_SET(attachment->node_id, volume->node_id);
    TEXT_SET(attachment->host_id, host->id);
    TEXT_SET(attachment->name, order->name);
    TEXT_SET(pool.node_id, volume->node_id);
    int r = ignore_missing(pools_load(op->db, volume->node_id, volume->pool, &pool));
    r = r ?: check_may_attach(op, order, volume, &pool) ?: session_take_slot(op, &pool, attachment);
    if (r != 0)
        return r;
    op_claim(op, attachment->id);
    return attachments_insert(op->db, attachment)
               ?: outbox_add(op->db, volume->node_id, attachment->id);
}

/* Returns 1 if it has added the attachment, and 0 if it has found it. */
static int find_or_add(struct op *op, struct attach_order order, const struct host *host,
                       struct attachment *attachment)
{
    struct volume volume;
    int r = volume_load_available(op, order.volume_id, "attached", &volume)
                ?: op_require_node(op, volume.node_id);

    if (r != 0)
        return r;
    r = attachments_load_named(op->db, volume.id, host->id, order.name ?: "", attachment);
    if (r == -ENOENT)
        return settle_protocol(op, &order, host, &volume, NULL) ?: add(op, &order, &volume, host, attachment) ?: 1;
    return r ?: settle_protocol(op, &order, host, &volume, attachment) ?: check_repeat(op, &order, attachment);
}

/* Begins a transaction, and checks that the secret still is for the attachment's session. */
static int make_access(struct op *op, struct attachment *attachment, json_t *secret,
                       json_t **access)
{
    const struct attachment before = *attachment;
    struct storage_node node;
    int r = op_begin(op) ?: attachments_load(op->db, before.id, attachment);

    if (r == 0 && attachment->state != ATTACHMENT_ATTACHED)
        return -ENOENT;
    r = r ?: load_serving_node(op, before.node_id, before.protocol, &node);
    if (r != 0)
        return r;
    if (!text_equals(attachment->session_id, before.session_id))
        return refuse(op, "node_busy",
                      "The volume has just gone to another node. Repeat the request.");
    json_auto_t *listeners = node_listeners(&node, attachment->protocol);
    *access = protocol_driver(attachment->protocol)->render_access(attachment, secret, listeners);
    return *access ? 0 : -ENOMEM;
}

/* The attachment goes to the node last, so that nothing can fail once it has taken effect. */
static int confirm(struct op *op, const struct attachment *attachment,
                   const struct credential_needs *needs, json_t **secret)
{
    if (op->is_cluster && needs->is_new)
        push_shares(&op->calls, attachment->tenant_id);
    int r = push_object(&op->calls, attachment->session_id);
    r = r ?: secret_fetch(op, attachment, needs, secret) ?: push_object(&op->calls, attachment->id);
    if (r < 0 && needs->is_new)
        push_undo(&op->calls, attachment->id);
    return r;
}

static int add_warnings(struct op *op, const struct attachment *attachment)
{
    int r = 0;

    if (protocol_has(attachment->protocol, PROTOCOL_IS_NVME))
        r = warn_of_nvme_wait(op, attachment->volume_id,
                              attachment->dedicated ? NVME_ATTACHED_ALONE : NVME_ATTACHED_BESIDE);
    return r < 0 || attachment->dedicated ? r : warn_of_shared_session(op, attachment->volume_id);
}

int volume_attach(struct op *op, const struct attach_order *order, struct attachment *attachment,
                  json_t **access)
{
    json_auto_t *secret = NULL;
    struct host host = {0};
    int r = (order->host ? find_host(op, order, &host) : 0)
                ?: find_or_add(op, *order, &host, attachment);

    if (r < 0)
        return r;
    bool is_new = r;
    const struct credential_needs needs = {is_new, is_new ? host.cpus : 0, order->fused_reads};
    r = op_commit(op) ?: confirm(op, attachment, &needs, &secret);
    if (r != 0)
        return r;
    r = make_access(op, attachment, secret, access);
    if (r == -ENOENT)
        return refuse(op, "operation_in_progress",
                      "The volume was detached while it was being attached. Repeat the request.");
    return r ?: add_warnings(op, attachment) ?: is_new;
}

int attachment_fetch_access(struct op *op, struct attachment *attachment, json_t **access)
{
    json_auto_t *secret = NULL;
    struct change change;
    /* After a failover, the new node may have yet to hear of it. */
    int r = outbox_find(op->db, NULL, attachment->id, &change);
    bool is_unconfirmed = r == 0;

    r = ignore_missing(r) ?: op_commit(op);
    if (r == 0 && is_unconfirmed)
        r = push_object(&op->calls, attachment->id);
    r = r ?: secret_fetch(op, attachment, &(struct credential_needs){0}, &secret);
    /* The caller would answer -ENOENT with 404, but here it comes from the node, and has been
     * explained. */
    if (r != 0)
        return r == -ENOENT ? -ECANCELED : r;
    return make_access(op, attachment, secret, access);
}
