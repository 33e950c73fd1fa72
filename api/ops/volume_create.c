#include "api/ops/volume_create.h"

#include <inttypes.h>

#include "api/catalog/attachments.h"
#include "api/catalog/outbox.h"
#include "api/catalog/subscriptions.h"
#include "api/catalog/volumes.h"
#include "api/core/catalog_share.h"
#include "api/core/placement.h"
#include "api/core/pool_space.h"
#include "api/core/push.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/core/space_accounting.h"
#include "api/core/volume_rules.h"

enum {
    /* Failed creates cost no quota, so they need a bound of their own. */
    FAILED_CREATES_PER_TENANT_MAX = 64,
};

static bool is_placed_within(const struct placement_constraints *placement,
                             const struct volume *volume)
{
    return (!placement->zone || text_equals(placement->zone, volume->zone)) &&
           (!placement->node_id || text_equals(placement->node_id, volume->node_id));
}

/* Completes "it exists with", or leaves the text empty. */
static struct error find_difference(const struct volume_order *order, const struct volume *found)
{
    const struct volume *wanted = &order->volume;
    const struct field *field = record_find_difference(&volume_type, SET_AT_CREATION,
                                                       volume_view(found->id), wanted, found);
    struct error difference = {""};

    /* A source may have been deleted since, and is then still known by its ID. */
    if (!text_equals(found->source_id, text_if_any(wanted->source_id) ?: order->source ?: ""))
        error_format(&difference, "another source");
    else if (!is_placed_within(&order->placement, found))
        error_format(&difference, "another zone or node");
    else if (wanted->block_bytes && found->block_bytes != wanted->block_bytes)
        error_format(&difference, "another 'block_bytes'");
    else if (field && field->type == FIELD_LABELS)
        error_format(&difference, "other labels");
    else if (!qos_settings_are_equal(&found->qos, &wanted->qos))
        error_format(&difference, "other QoS");
    else if (field)
        error_format(&difference, "another '%s'", field_shown_name(field));
    return difference;
}

/* Checks that what has the name is what an earlier order for the same thing has made. */
static int check_repeat(struct op *op, const struct volume_order *order, const struct volume *found)
{
    uint64_t wanted_bytes = order->volume.size_bytes;
    const struct error difference = find_difference(order, found);

    if (found->state == VOLUME_LOST)
        return volume_require_unlost(op, found);
    if (found->state == VOLUME_DELETING)
        return refuse(op, "operation_in_progress",
                      "A %s named '%s' is being deleted. Repeat the request later.", found->kind,
                      found->name);
    if ((wanted_bytes && volume_confirmed_bytes(found) != wanted_bytes) ||
        (order->placement.pool && !text_equals(found->pool, order->placement.pool)))
        return refuse(op, "name_taken",
                      "The volume '%s' exists with %" PRIu64 " bytes in the pool '%s'.",
                      found->name, volume_confirmed_bytes(found), found->pool);
    if (*difference.text)
        return refuse(op, "name_taken", "The %s '%s' exists with %s.", found->kind, found->name,
                      difference.text);
    return 0;
}

/* Without reflinks, the copy of a volume that is being written would be of no one instant. */
static int require_steady(struct op *op, const struct volume *source, const struct node_pool *pool)
{
    AUTO(records_done) struct records writers = {0};
    struct attachment writer;
    int r = pool_require_present(op, pool);

    if (r == 0 && !pool->has_reflinks)
        r = attachments_select_of_volume(op->db, source->id, true, &writers)
                ?: records_next(&writers, &writer);
    if (r <= 0)
        return r;
    return refuse(
        op, "in_use",
        "The volume is attached for writing, and its pool '%s' has no reflinks. Detach "
        "it first; only a disk pool, or a directory on XFS, can snapshot or clone a volume in use.",
        source->pool);
}

static int take_from_source(struct op *op, struct volume_order *order, struct volume *source)
{
    struct volume *volume = &order->volume;

    if (!*volume->source_id)
        return refuse_if_missing(op, -ENOENT, kind_name(order->source_kind), order->source);
    int r = volume_load_available(op, volume->source_id, "copied", source);
    r = r ?: op_require_node(op, source->node_id) ?: volume_require_unfailed(op, source);
    if (r != 0)
        return r;
    if (!is_placed_within(&order->placement, source))
        return refuse(op, "not_supported",
                      "A clone is made on its source's node, which is not the one or in the zone "
                      "that is asked for. Move it afterwards.");
    /* A partition table, and some filesystems, work only with the blocks that they were made on. */
    if (volume->block_bytes && volume->block_bytes != source->block_bytes)
        return refuse(op, "not_supported",
                      "A clone has its source's 'block_bytes', which is %" PRIu64 ".",
                      source->block_bytes);
    volume->block_bytes = source->block_bytes;
    volume->size_bytes = volume->size_bytes ?: source->size_bytes;
    TEXT_SET(volume->fill_from, source->id);
    if (volume->size_bytes < source->size_bytes)
        return refuse(op, "size_unsupported",
                      "The field 'size_bytes' is below the source's %" PRIu64 ".",
                      source->size_bytes);
    return 0;
}

static int require_allowance(struct op *op, const struct volume *volume)
{
    struct quota_amounts needed = {.of[QUOTA_CAPACITY_BYTES] = volume->size_bytes};
    enum quota_key key = kind_of(volume->id) == KIND_SNAPSHOT ? QUOTA_SNAPSHOTS : QUOTA_VOLUMES;
    uint64_t failed_creates = 0;
    struct tenant tenant;

    needed.of[key] = 1;
    int r = tenant_load_unless_deleting(op, volume->tenant_id, &tenant);
    r = r ?: space_require_quota(op, &tenant, &needed) ?: catalog_share_require_volume(op, &tenant, key);
    r = r ?: volumes_count_failed_creates(op->db, tenant.id, &failed_creates);
    if (failed_creates >= FAILED_CREATES_PER_TENANT_MAX)
        return refuse(op, "node_unavailable",
                      "The storage node has yet to clean up after %d failed creates. Repeat the "
                      "request later.",
                      FAILED_CREATES_PER_TENANT_MAX);
    return r;
}

static int add_to_pool(struct op *op, const struct node_pool *pool, void *wanted)
{
    struct volume volume = *(const struct volume *)wanted;

    TEXT_SET(volume.node_id, pool->node_id);
    TEXT_SET(volume.pool, pool->name);
    volume.block_bytes = volume.block_bytes ?: pool->block_bytes;
    int r = pool_require_space(op, pool, &volume, volume.size_bytes);
    r = r ?: volumes_insert(op->db, &volume) ?: space_charge(op->db, &volume, 1, volume.size_bytes);
    r = r ?: admission_check_arrival(op, &volume, pool);
    r = r ?: subscriptions_follow_volume(op->db, volume.id);
    return r ?: outbox_add(op->db, volume.node_id, volume.id);
}

/* Even a cordoned node takes the snapshots and clones of what it has. */
static int add_beside_source(struct op *op, struct volume_order *order)
{
    struct volume *volume = &order->volume, source = {0};
    struct node_pool from = {0}, to = {0};
    int r = take_from_source(op, order, &source);

    r = r ?: pool_load(op, source.node_id, source.pool, &from);
    r = r ?: require_steady(op, &source, &from);
    r = r ?: require_allowance(op, volume);
    r = r ?: pool_load(op, source.node_id, order->placement.pool ?: source.pool, &to);
    if (r != 0)
        return r;
    bool changes_pool = !text_equals(to.name, from.name);
    if (changes_pool && !(pool_clones_across_pools(&from) && pool_clones_across_pools(&to)))
        return refuse(op, "not_supported",
                      "Ceph clones only within a pool. Make the clone in '%s', and move it.",
                      source.pool);
    if (changes_pool || !pool_copies_instantly(&to, volume->thick || source.thick)) {
        volume->percent = 0;
        r = volume_require_copy_slot(op, volume->tenant_id);
    }
    return r ?: add_to_pool(op, &to, volume);
}

static int add(struct op *op, struct volume_order *order, char id[ID_SIZE])
{
    struct volume *volume = &order->volume;
    int r = order->source ? add_beside_source(op, order)
                          : require_allowance(op, volume)
                                ?: placement_try(op, volume->tenant_id, order->placement,
                                                 add_to_pool, volume);

    if (r < 0)
        return r;
    memcpy(id, volume->id, ID_SIZE);
    op_claim(op, id);
    return 0;
}

/* Sends a new volume to its node, or sends it again for a repeated request.
 *
 * A snapshot or a clone succeeds only once the node has fixed the instant that it copies. On a
 * failure, only the request that added the volume takes it back. It does not do so for a copy that
 * has merely run out of time, since a reflink of very many extents can take that long. */
static int confirm(struct op *op, const struct volume_order *order, const char *id, bool is_new)
{
    struct volume volume;
    int r = op_commit(op);

    if (r < 0)
        return r;
    r = push_object(&op->calls, id);
    if (r == -EINPROGRESS)
        r = 0;
    if (r < 0 && is_new && !(order->source && monotonic_ms() >= op->calls.deadline_ms))
        push_undo(&op->calls, id);
    r = r ?: op_begin(op);
    if (r < 0)
        return r;
    r = volumes_load_stored(op->db, id, &volume);
    if (r == -ENOENT ||
        (r == 0 && (volume.state == VOLUME_DELETING || volume.state == VOLUME_DELETED)))
        return refuse(op, "operation_in_progress",
                      "The %s was deleted while it was being created. Repeat the request.",
                      order->volume.kind);
    return r ?: is_new;
}

int volume_create(struct op *op, struct volume_order *order, char id[ID_SIZE])
{
    struct volume *wanted = &order->volume, found;
    int r = settings_find_policy(op, &wanted->qos);

    if (r == 0 && order->source)
        r = ignore_missing(volumes_find(op->db, wanted->tenant_id, order->source_kind,
                                        order->source, wanted->source_id));
    r = r ?: volumes_find(op->db, wanted->tenant_id, kind_of(wanted->id), wanted->name, id);
    if (r == -ENOENT)
        return add(op, order, id) ?: confirm(op, order, id, true);
    r = r ?: volumes_load(op->db, id, &found) ?: check_repeat(op, order, &found);
    /* Progress shows that the node has fixed the instant of the copy. */
    if (r != 0 || (found.percent > 0 && found.percent != COUNT_UNSET))
        return r;
    return confirm(op, order, id, false);
}
