#include "api/core/qos_admission.h"

#include <inttypes.h>

#include "api/catalog/reservations.h"
#include "api/catalog/tenant_defaults.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"

/* The review of one tenant. */
struct review {
    struct sql_db *db;
    struct op *op; /* NULL if nothing is to be refused */
    const char *tenant_id;
    const char *only_volume_id; /* whose pool is all that can have changed; or NULL */
    bool only_gives_back;

    struct tenant tenant;
    struct qos qos;
    uint64_t reserved_by_volumes[QOS_UNIT_COUNT];
    unsigned pool_count;
    bool has_grown, volumes_reserve_more;
};

/* `kind` and `name` say whose setting it is, since a policy or a pool has many users. The
 * tenant defaults have no name. */
static int cannot_enforce(const struct review *review, const char *kind, const char *name,
                          const char *reason)
{
    if (!review->op)
        return 0;
    if (!*name)
        return refuse(review->op, "qos_unenforceable",
                      "The QoS of the tenant defaults cannot be enforced: %s.", reason);
    return refuse(review->op, "qos_unenforceable", "The QoS of the %s '%s' cannot be enforced: %s.",
                  kind, name, reason);
}

/* Adds the part of the pool that the tenant or the volume reserves to `part`. */
static int review_object(const struct review *review, const struct reserved_pool *pool,
                         const char *kind, const char *name, const struct qos *qos, int64_t *part)
{
    const uint64_t reservation[] = {qos_reservation(qos, QOS_OPERATIONS),
                                    qos_reservation(qos, QOS_BYTES)};
    int64_t reserved = qos_reserved_part(reservation, &pool->capacity);
    struct error reason;
    int r = qos_check(qos, &reason);

    *part += MAX(reserved, 0);
    if (r == 0 && reserved < 0)
        r = error_set(
            &reason, -ENODATA,
            "a reservation needs the operator to give the pool '%s' a capacity in its unit",
            pool->name);
    return r < 0 ? cannot_enforce(review, kind, name, reason.text) : 0;
}

static int review_volumes(struct review *review, const struct reserved_pool *pool, int64_t *part)
{
    AUTO(records_done) struct records volumes = {0};
    struct volume volume;
    int r =
        volumes_select_with_qos(review->db, review->tenant_id, pool->node_id, pool->name, &volumes);

    while (r >= 0 && (r = records_next(&volumes, &volume)) > 0) {
        const struct qos qos = volume_qos(&volume);

        for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++)
            review->reserved_by_volumes[unit] += qos_reservation(&qos, unit);
        r = review_object(review, pool, "volume", text_if_any(volume.name) ?: volume.id, &qos,
                          part);
    }
    return r;
}

static int record_part(struct review *review, const struct reserved_pool *pool, int64_t part)
{
    if (review->only_gives_back)
        part = MIN(part, pool->part);
    review->has_grown |= part > pool->part;
    return part == pool->part ? 0 : reservations_store(review->db, review->tenant_id, pool, part);
}

/* A tenant can share out what it has been given. Only the operator gives more. */
static int review_pool(struct review *review, const struct reserved_pool *pool)
{
    int64_t own = 0, of_volumes = 0;
    int r = review_object(review, pool, "tenant", review->tenant.name, &review->qos, &own)
                ?: review_volumes(review, pool, &of_volumes);

    if (r < 0)
        return r;
    if (review->op && !op_is_operator(review->op) && of_volumes > MAX(own, pool->part))
        return refuse(review->op, "reservation_exceeded",
                      "The volumes in the pool '%s' would reserve more than their tenant has. Only "
                      "the operator can grant that.",
                      pool->name);
    review->pool_count++;
    review->volumes_reserve_more |= of_volumes > own;
    return record_part(review, pool, MAX(own, of_volumes));
}

static int review_pools(struct review *review)
{
    AUTO(sql_finish) struct sql_row *pools = NULL;
    struct reserved_pool pool;
    int r =
        reservations_select_pools(review->db, review->tenant_id, review->only_volume_id, &pools);

    for (bool is_first = true; r >= 0 && (r = reservations_next_pool(pools, &pool)) > 0;
         is_first = false)
        r = pool.has_volumes || is_first ? review_pool(review, &pool)
                                         : record_part(review, &pool, 0);
    return r;
}

/* A tenant's limit serves its pools in turn, and ignores which of them has a reservation due. */
static int check_tenant_limits(const struct review *review)
{
    if (review->pool_count > 1 && qos_has_limit(&review->qos) &&
        (review->reserved_by_volumes[QOS_OPERATIONS] || review->reserved_by_volumes[QOS_BYTES]))
        return cannot_enforce(
            review, "tenant", review->tenant.name,
            "its volumes' reservations cannot hold under a limit that spans pools");
    for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++) {
        uint64_t limit = qos_lowest_limit(&review->qos, unit);
        struct error reason;

        if (!limit || review->reserved_by_volumes[unit] <= limit)
            continue;
        error_format(&reason, "its volumes reserve %" PRIu64 " '%s', and its limits allow %" PRIu64,
                     review->reserved_by_volumes[unit], qos_meter_name(QOS_ALL_LANES, unit), limit);
        return cannot_enforce(review, "tenant", review->tenant.name, reason.text);
    }
    return 0;
}

static int resolve_qos(struct review *review)
{
    const struct tenant *tenant = &review->tenant;

    review->qos = tenant_qos(tenant);
    if (qos_scales(&tenant->qos.of_policy, &tenant->qos.own) &&
        tenant->quota.of[QUOTA_CAPACITY_BYTES] == QUOTA_UNLIMITED)
        return cannot_enforce(review, "tenant", tenant->name,
                              "a rate per GiB needs the quota 'capacity_bytes'");
    return 0;
}

static int review_tenant(struct review *review)
{
    int r = tenants_load(review->db, review->tenant_id, &review->tenant) ?: resolve_qos(review);

    return r ?: review_pools(review) ?: check_tenant_limits(review);
}

/* Only the operator may learn how much the others have reserved. */
static int check_totals(struct op *op, const char *id)
{
    char pool[NODE_TEXT_SIZE];
    int64_t parts;
    int r = reservations_find_overbooked(op->db, id, pool, &parts);

    if (r < 0)
        return ignore_missing(r);
    if (!op_is_operator(op))
        return refuse(op, "reservation_exceeded",
                      "The pool '%s' has no room for the tenant's reservation.", pool);
    return refuse(op, "reservation_exceeded",
                  "Reservations would take %.6g%% of the capacity of the pool '%s'.",
                  100.0 * parts / QOS_WHOLE_POOL, pool);
}

/* `totals_of` is the tenant or the volume whose pools must not be overbooked. */
static int check(struct op *op, const char *tenant_id, const char *only_volume_id,
                 const char *totals_of)
{
    struct review review = {op->db, op, tenant_id, .only_volume_id = only_volume_id};
    int r = review_tenant(&review);

    if (r == 0 && review.has_grown)
        r = check_totals(op, totals_of);
    return r ?: review.volumes_reserve_more;
}

int admission_check_tenant(struct op *op, const char *tenant_id)
{
    return check(op, tenant_id, NULL, tenant_id);
}

int admission_check_arrival(struct op *op, const struct volume *volume,
                            const struct node_pool *pool)
{
    const char *tenant_id = volume->tenant_id;
    bool has_qos = !qos_settings_are_empty(&volume->qos);
    char other_id[ID_SIZE];

    if (kind_of(volume->id) == KIND_SNAPSHOT)
        return 0;
    int r = reservations_note_pools(op->db, volume->id);
    /* A volume without settings changes nothing in a pool where its tenant counts already. */
    if (r == 0)
        r = has_qos ? -ENOENT
                    : volumes_find_in_pool(op->db, tenant_id, pool->node_id, pool->name, volume->id,
                                           other_id);
    if (r != -ENOENT)
        return r;
    int concerns_other_pools = has_qos ? 1 : reservations_exist(op->db, tenant_id);
    r = MIN(concerns_other_pools, 0)
            ?: check(op, tenant_id, concerns_other_pools ? NULL : volume->id, tenant_id);
    return MIN(r, 0);
}

int admission_check_pool(struct op *op, const char *tenant_id, const char *node_id,
                         const char *pool)
{
    char volume_id[ID_SIZE];
    int r = volumes_find_in_pool(op->db, tenant_id, node_id, pool, "", volume_id);

    if (r < 0)
        return ignore_missing(r);
    r = check(op, tenant_id, volume_id, volume_id);
    return MIN(r, 0);
}

/* A new tenant has no volumes, so it counts in the default pool, if there is one yet. */
static int review_default_pool(const struct review *review)
{
    AUTO(sql_finish) struct sql_row *pools = NULL;
    struct reserved_pool pool;
    int64_t part = 0;
    int r = reservations_select_pools(review->db, "", NULL, &pools)
                ?: reservations_next_pool(pools, &pool);

    if (r > 0)
        r = review_object(review, &pool, "tenant", "", &review->qos, &part);
    if (r < 0 || part <= QOS_WHOLE_POOL)
        return r;
    return refuse(review->op, "reservation_exceeded",
                  "The tenant defaults would reserve %.6g%% of the capacity of the pool '%s' for "
                  "each tenant.",
                  100.0 * part / QOS_WHOLE_POOL, pool.name);
}

int admission_check_defaults(struct op *op, const struct tenant_defaults *defaults)
{
    struct review review = {op->db, op, .tenant = {.quota = defaults->quota, .qos = defaults->qos}};
    struct error reason;
    int r = resolve_qos(&review);

    if (r == 0 && qos_check(&review.qos, &reason) < 0)
        return cannot_enforce(&review, "tenant", "", reason.text);
    return r ?: review_default_pool(&review);
}

static int check_defaults_as_user(struct op *op, const char *policy_id)
{
    struct tenant_defaults defaults;
    int r = tenant_defaults_load(op->db, &defaults);

    if (r < 0 || (policy_id && !text_equals(defaults.qos.policy_id, policy_id)))
        return r;
    return admission_check_defaults(op, &defaults);
}

int admission_check_users(struct op *op, const char *policy_id)
{
    json_auto_t *tenants = NULL;
    int r = tenants_list_users_of(op->db, policy_id, &tenants);

    for_each_id (id, tenants)
        r = r ?: review_tenant(&(struct review){op->db, op, .tenant_id = id});
    return r ?: check_totals(op, NULL) ?: check_defaults_as_user(op, policy_id);
}

int admission_release(struct sql_db *db, const char *tenant_id)
{
    int r = reservations_exist(db, tenant_id);

    if (r <= 0)
        return r;
    return review_tenant(&(struct review){db, .tenant_id = tenant_id, .only_gives_back = true});
}

static int recount(struct sql_db *db, const char *tenant_id)
{
    return review_tenant(&(struct review){db, .tenant_id = tenant_id});
}

int admission_recount(struct sql_db *db, const char *tenant_id)
{
    json_auto_t *all = NULL;
    int r = reservations_note_pools(db, tenant_id);

    if (tenant_id)
        return r ?: recount(db, tenant_id);
    return r ?: tenants_list_users_of(db, NULL, &all) ?: ids_apply(db, all, recount);
}
