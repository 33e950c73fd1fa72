#include "api/core/qos_admission.h"

#include <inttypes.h>

#include "api/core/placement.h"
#include "api/core/settings.h"
#include "api/rest/nodes.h"
#include "quota/limits.h"

/* One tenant that is being looked at. */
struct review {
    struct sql_db *db;
    struct request *request; /* NULL if nothing is to be refused */
    const char *tenant_id;
    const char *only_volume_id; /* whose pool is all that can have changed; or NULL */
    char tenant[NAME_MAX_BYTES + 1];
    struct qos qos;
    uint64_t reserved_by_volumes[QOS_UNIT_COUNT];
    unsigned pool_count;
    bool only_gives_back, has_grown, volumes_reserve_more;
};

struct pool {
    const char *node_id, *name;
    struct qos_capacity capacity;
    int64_t recorded_part;
};

/* `kind` and `name` say whose setting it is, since a policy or a pool has many users. */
static int cannot_enforce(const struct review *review, const char *kind, const char *name,
                          const char *reason)
{
    if (!review->request)
        return 0;
    return refuse(review->request, 409, "qos_unenforceable",
                  "The QoS of the %s '%s' cannot be enforced: %s.", kind, name, reason);
}

/* Gives the part of the pool that it reserves. */
static int review_object(const struct review *review, const struct pool *pool, const char *kind,
                         const char *name, const struct qos *qos, int64_t *part)
{
    const uint64_t reservation[] = {qos_reservation(qos, QOS_OPERATIONS),
                                    qos_reservation(qos, QOS_BYTES)};
    bool has_something_to_split = qos_lowest_capacity(&pool->capacity, QOS_OPERATIONS) ||
                                  (qos != &review->qos && qos_has_limit(&review->qos));
    int64_t reserved = qos_reserved_part(reservation, &pool->capacity);
    struct error reason;
    int r = qos_check(qos, &reason);

    *part += MAX(reserved, 0);
    if (r == 0 && reserved < 0)
        r = error_set(
            &reason, -ENODATA,
            "a reservation needs the operator to give the pool '%s' a capacity in its unit",
            pool->name);
    if (r == 0 && qos->weight && !has_something_to_split)
        r = error_set(&reason, -ENODATA,
                      "a weight needs the operator to give the pool '%s' a capacity%s", pool->name,
                      qos != &review->qos ? ", or the tenant a limit" : "");
    return r < 0 ? cannot_enforce(review, kind, name, reason.text) : 0;
}

static int review_volumes(struct review *review, const struct pool *pool, int64_t *part)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(review->db, &row,
                      "SELECT coalesce(v.name, v.id)," VOLUME_SETTINGS
                      "FROM volumes v WHERE tenant_id = $1"
                      " AND node_id = $2 AND pool = $3 AND state <> 'deleting'"
                      " AND " VOLUME_HAS_SETTINGS,
                      SQL_TEXT(review->tenant_id), SQL_TEXT(pool->node_id), SQL_TEXT(pool->name));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        struct qos qos;
        r = settings_resolve(row, 1, &qos);
        if (r < 0)
            break;
        for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++)
            review->reserved_by_volumes[unit] += qos_reservation(&qos, unit);
        r = review_object(review, pool, "volume", sql_text(row, 0), &qos, part);
    }
    return r;
}

static int record_part(struct review *review, const struct pool *pool, int64_t part)
{
    if (review->only_gives_back)
        part = MIN(part, pool->recorded_part);
    review->has_grown |= part > pool->recorded_part;
    if (part == pool->recorded_part)
        return 0;
    return sql_run(
               review->db,
               "INSERT INTO reservations (tenant_id, node_id, pool, part) VALUES ($1, $2, $3, $4)"
               " ON CONFLICT (tenant_id, node_id, pool) DO UPDATE SET part = $4",
               SQL_TEXT(review->tenant_id), SQL_TEXT(pool->node_id), SQL_TEXT(pool->name),
               SQL_INT(part))
               ?: placement_rank(review->db, pool->node_id, pool->name);
}

/* A tenant shares out what it has been given. Only the operator gives more. */
static int review_pool(struct review *review, const struct pool *pool)
{
    int64_t own = 0, of_volumes = 0;
    int r = review_object(review, pool, "tenant", review->tenant, &review->qos, &own);

    if (r == 0)
        r = review_volumes(review, pool, &of_volumes);
    if (r < 0)
        return r;
    if (review->request && review->request->caller.role != ROLE_OPERATOR &&
        of_volumes > MAX(own, pool->recorded_part))
        return refuse(review->request, 409, "reservation_exceeded",
                      "The volumes in the pool '%s' would reserve more than their tenant has. Only "
                      "the operator can grant that.",
                      pool->name);
    review->pool_count++;
    review->volumes_reserve_more |= of_volumes > own;
    return record_part(review, pool, MAX(own, of_volumes));
}

#define POOLS_AMONG(places)                                                                        \
    "SELECT p.node_id, p.name, c.capacity, r.part, EXISTS (SELECT 1 FROM volumes v"                \
    "  WHERE v.tenant_id = $1 AND v.kind = 'volume' AND v.node_id = p.node_id AND v.pool = "       \
    "p.name) AS is_used"                                                                           \
    " FROM (" places ") AS places CROSS JOIN pools p"                                              \
    " LEFT JOIN pool_capacities c ON c.node_id = p.node_id AND c.name = p.name"                    \
    " LEFT JOIN reservations r ON r.tenant_id = $1 AND r.node_id = p.node_id AND r.pool = p.name"  \
    " WHERE p.node_id = places.node_id AND p.name = places.pool"                                   \
    " ORDER BY is_used DESC, places.rank, p.node_id, p.name"

/* Those with its volumes come first, and then the default pool, on the node where it has reserved
 * that before if there is one. */
#define DEFAULT_POOL                                                                               \
    "SELECT q.node_id, q.name AS pool, 0 AS rank FROM pools q JOIN nodes n ON n.id = q.node_id"    \
    " LEFT JOIN reservations o ON o.tenant_id = $1 AND o.node_id = q.node_id AND o.pool = q.name"  \
    " WHERE NOT EXISTS (SELECT 1 FROM volumes WHERE tenant_id = $1 AND kind = 'volume')"           \
    " ORDER BY NOT (" NODE_TAKES_VOLUMES                                                           \
    "), q.name <> 'default', q.name, coalesce(o.part, 0) DESC, q.headroom DESC LIMIT 1"
#define ALL_OF_TENANT                                                                              \
    "SELECT node_id, pool, min(rank) AS rank FROM (SELECT node_id, pool, 1 AS rank FROM "          \
    "reservations WHERE tenant_id = $1"                                                            \
    " UNION ALL SELECT * FROM (" DEFAULT_POOL ") AS usual) AS each GROUP BY node_id, pool"

static int review_pools(struct review *review)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    bool is_anywhere = false;
    int r =
        sql_query(review->db, &row,
                  review->only_volume_id
                      ? POOLS_AMONG("SELECT node_id, pool, 0 AS rank FROM volumes WHERE id = $2")
                      : POOLS_AMONG(ALL_OF_TENANT),
                  SQL_TEXT(review->tenant_id), SQL_TEXT(review->only_volume_id));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        struct pool pool = {sql_text(row, 0), sql_text(row, 1), .recorded_part = sql_int(row, 3)};
        bool counts = sql_bool(row, 4) || !is_anywhere;

        is_anywhere = true;
        r = qos_parse_capacity(sql_text(row, 2), &pool.capacity);
        if (r == 0)
            r = counts ? review_pool(review, &pool) : record_part(review, &pool, 0);
    }
    return r;
}

/* Pools take turns at a tenant's limit, whatever is due in them. */
static int check_tenant_limits(const struct review *review)
{
    if (review->pool_count > 1 && qos_has_limit(&review->qos) &&
        (review->reserved_by_volumes[QOS_OPERATIONS] || review->reserved_by_volumes[QOS_BYTES]))
        return cannot_enforce(
            review, "tenant", review->tenant,
            "its volumes' reservations cannot hold under a limit that spans pools");
    for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++) {
        uint64_t limit = qos_lowest_limit(&review->qos, unit);
        struct error reason;
        if (!limit || review->reserved_by_volumes[unit] <= limit)
            continue;
        error_format(&reason, "its volumes reserve %" PRIu64 " '%s', and its limits allow %" PRIu64,
                     review->reserved_by_volumes[unit], qos_meter_name(QOS_ALL_LANES, unit), limit);
        return cannot_enforce(review, "tenant", review->tenant, reason.text);
    }
    return 0;
}

static int review_tenant(struct review *review)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_get(review->db, &row,
                "SELECT name, quota_capacity_bytes," TENANT_SETTINGS "FROM tenants t WHERE id = $1",
                SQL_TEXT(review->tenant_id));

    if (r < 0)
        return r;
    sql_copy_text(row, 0, review->tenant, sizeof(review->tenant));
    r = settings_resolve(row, 2, &review->qos);
    if (r > 0 && (uint64_t)sql_int(row, 1) == QUOTA_UNLIMITED)
        r = cannot_enforce(review, "tenant", review->tenant,
                           "a rate per GiB needs the quota 'capacity_bytes'");
    if (r >= 0)
        r = review_pools(review);
    return r < 0 ? r : check_tenant_limits(review);
}

#define OVERFULL(condition)                                                                        \
    "SELECT pool, sum(part) FROM reservations WHERE part > 0" condition                            \
    " GROUP BY node_id, pool HAVING sum(part) > $1"

/* How much the others have reserved is for the operator alone. */
static int check_totals(struct request *request, const char *overfull, const char *id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row, overfull, SQL_INT(QOS_WHOLE_POOL), SQL_TEXT(id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (request->caller.role != ROLE_OPERATOR)
        return refuse(request, 409, "reservation_exceeded",
                      "The pool '%s' has no room for the tenant's reservation.", sql_text(row, 0));
    return refuse(request, 409, "reservation_exceeded",
                  "Reservations would take %.6g%% of the capacity of the pool '%s'.",
                  100.0 * sql_int(row, 1) / QOS_WHOLE_POOL, sql_text(row, 0));
}

static int check_tenant(struct request *request, const char *only_volume_id)
{
    struct review review = {request->db, request, request->tenant_id,
                            .only_volume_id = only_volume_id};
    int r = review_tenant(&review);

    if (r == 0 && review.has_grown)
        r = check_totals(request,
                         OVERFULL(" AND (node_id, pool) IN (SELECT node_id, pool FROM "
                                  "reservations WHERE tenant_id = $2 AND part > 0)"),
                         request->tenant_id);
    return r < 0 ? r : review.volumes_reserve_more;
}

int admission_check_tenant(struct request *request)
{
    return check_tenant(request, NULL);
}

/* Every pool that has had a volume of the tenant has a row, so that no review goes through all. */
#define NOTE_POOLS(condition)                                                                      \
    "INSERT INTO reservations (tenant_id, node_id, pool, part) SELECT DISTINCT tenant_id, "        \
    "node_id, pool, 0"                                                                             \
    " FROM volumes WHERE kind = 'volume' AND " condition " ON CONFLICT DO NOTHING"

int admission_check_arrival(struct request *request, const char *volume_id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_run(request->db, NOTE_POOLS("id = $1"), SQL_TEXT(volume_id))
            ?: sql_get(request->db, &row,
                       "SELECT NOT " VOLUME_HAS_SETTINGS
                       " AND EXISTS (SELECT 1 FROM volumes o WHERE o.tenant_id = $2"
                       "  AND o.kind = 'volume' AND o.node_id = v.node_id AND o.pool = v.pool AND "
                       "o.id <> $1),"
                       " " VOLUME_HAS_SETTINGS
                       " OR EXISTS (SELECT 1 FROM reservations WHERE tenant_id = $2 AND part > 0)"
                       " FROM volumes v WHERE id = $1 AND kind = 'volume'",
                       SQL_TEXT(volume_id), SQL_TEXT(request->tenant_id));

    /* A volume without settings changes nothing in a pool where its tenant counts already. */
    if (r < 0 || sql_bool(row, 0))
        return r == -ENOENT ? 0 : r;
    bool concerns_other_pools = sql_bool(row, 1);
    sql_finish(&row);
    r = check_tenant(request, concerns_other_pools ? NULL : volume_id);
    return MIN(r, 0);
}

int admission_check_pool(struct request *request, const char *node_id, const char *pool)
{
    char volume_id[ID_SIZE];
    struct review review = {request->db, request, request->tenant_id, .only_volume_id = volume_id};
    int r = catalog_get_id(request->db, volume_id,
                           "SELECT id FROM volumes WHERE tenant_id = $1 AND kind = 'volume'"
                           " AND node_id = $2 AND pool = $3 LIMIT 1",
                           SQL_TEXT(request->tenant_id), SQL_TEXT(node_id), SQL_TEXT(pool));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = review_tenant(&review);
    if (r < 0 || !review.has_grown)
        return r;
    return check_totals(
        request,
        OVERFULL(" AND (node_id, pool) IN (SELECT node_id, pool FROM volumes WHERE id = $2)"),
        volume_id);
}

int admission_check_users(struct request *request, const char *policy_id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(request->db, &row,
                      "SELECT id FROM tenants WHERE $1 IS NULL OR policy_id = $1"
                      " UNION SELECT tenant_id FROM volumes WHERE policy_id = $1",
                      SQL_TEXT(policy_id));

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = review_tenant(&(struct review){request->db, request, .tenant_id = sql_text(row, 0)});
    return r < 0 ? r : check_totals(request, OVERFULL(""), NULL);
}

int admission_release(struct sql_db *db, const char *tenant_id)
{
    int r = catalog_has_row(db, "SELECT 1 FROM reservations WHERE tenant_id = $1 AND part > 0",
                            SQL_TEXT(tenant_id));

    return r > 0 ? review_tenant(
                       &(struct review){db, .tenant_id = tenant_id, .only_gives_back = true})
                 : r;
}

int admission_recount(struct sql_db *db, const char *tenant_id)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_run(db, tenant_id ? NOTE_POOLS("tenant_id = $1") : NOTE_POOLS("TRUE"),
                    SQL_TEXT(tenant_id))
                ?: sql_query(db, &row, tenant_id ? "SELECT $1" : "SELECT id FROM tenants",
                             SQL_TEXT(tenant_id));

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = review_tenant(&(struct review){db, .tenant_id = sql_text(row, 0)});
    return r;
}
