#include "api/catalog/pools.h"
#include "api/catalog/tenants.h"
#include "api/core/pool_space.h"
#include "api/http/reply.h"
#include "api/ops/nodes.h"
#include "api/ops/pools.h"
#include "api/rest/handlers.h"

enum {
    OVERCOMMIT_RATIO_MAX = 1000
};

/* In a cluster, the pool's name can be enough. The ID comes out empty if no node has such a pool.
 */
static int find_node(struct request *request, char node_id[ID_SIZE])
{
    const char *node = http_query(request->http, "node");
    int r = node || !request->op.is_cluster
                ? -ENOENT
                : pools_find_node(request->op.db, request->item, node_id);

    return r == -ENOENT ? node_find(&request->op, node, node_id) : r;
}

static int load_from_path(struct request *request, struct node_pool *pool)
{
    struct op *op = &request->op;
    char node_id[ID_SIZE];

    return find_node(request, node_id)
               ?: refuse_if_missing(op, pools_load(op->db, node_id, request->item, pool), "pool",
                                    request->item);
}

int list_pools(struct request *request)
{
    return reply_page(request, &pool_list, NULL);
}

int get_pool(struct request *request)
{
    struct node_pool pool;

    return load_from_path(request, &pool) ?: reply_record(request, 200, &pool_type, SHOWN, &pool);
}

/* If reads or writes cost nothing, they could take all of the pool. */
static bool covers_both_lanes(const struct qos_capacity *capacity)
{
    bool has[QOS_SCOPE_COUNT] = {false};

    qos_for_each_meter (scope, unit)
        has[scope] |= capacity->rates[scope][unit] > 0;
    return has[QOS_ALL_LANES] || has[QOS_READ] == has[QOS_WRITE];
}

static void read_overcommit(struct json_fields *fields, uint64_t *percent)
{
    const json_t *field = json_field_any(fields, "overcommit_ratio");
    double ratio = json_number_value(field);

    if (field && (ratio < 1 || ratio > OVERCOMMIT_RATIO_MAX))
        json_field_refuse(fields, "overcommit_ratio", "must be a number from 1 to %d",
                          OVERCOMMIT_RATIO_MAX);
    else if (field || json_field_is_null(fields, "overcommit_ratio"))
        *percent = (uint64_t)(ratio * 200 + 1) / 2;
}

int update_pool(struct request *request)
{
    struct qos_capacity capacity;
    struct json_fields fields;
    struct node_pool pool;
    int r = load_from_path(request, &pool) ?: qos_parse_capacity(pool.capacity, &capacity);

    r = r ?: request_fields(request, &fields);
    if (r != 0)
        return r;
    uint64_t overcommit_percent = pool.overcommit_percent;
    read_overcommit(&fields, &overcommit_percent);
    qos_read_capacity(&fields, "capacity", &capacity);
    if (!covers_both_lanes(&capacity))
        json_field_refuse(&fields, "capacity", "must cover both reads and writes");
    r = http_fields_finish(request->http, &fields);
    r = r ?: pool_change(&request->op, &pool, &capacity, overcommit_percent);
    return r ?: get_pool(request);
}

int measure_pool(struct request *request)
{
    json_auto_t *capacity = NULL;
    struct node_pool pool;
    bool force;
    int r = request_read_flag(request, "force", &force) ?: load_from_path(request, &pool);

    r = r ?: pool_measure(&request->op, &pool, force, &capacity);
    return r ?: http_reply(request->http, 200, json_pack("{sO}", "capacity", capacity));
}

int abandon_pool(struct request *request)
{
    struct pool_losses losses = {0};
    char node_id[ID_SIZE];
    bool force;
    int r = request_read_flag(request, "force", &force) ?: find_node(request, node_id);

    r = r ?: pool_give_up(&request->op, node_id, request->item, force, &losses);
    return r
               ?: http_reply(request->http, 200,
                             json_pack("{sI sI}", "lost_volumes", (json_int_t)losses.volumes,
                                       "lost_snapshots", (json_int_t)losses.snapshots));
}

/* What the tenant could still create in a pool that has that much left. */
static json_int_t usable_bytes(const struct tenant *tenant, uint64_t left_bytes)
{
    const uint64_t *quota = tenant->quota.of, *used = tenant->used.of;
    uint64_t quota_bytes =
        quota[QUOTA_CAPACITY_BYTES] - MIN(used[QUOTA_CAPACITY_BYTES], quota[QUOTA_CAPACITY_BYTES]);

    if (used[QUOTA_VOLUMES] >= quota[QUOTA_VOLUMES])
        return 0;
    return MIN(pool_space_for_tenant(left_bytes),
               quota_bytes / VOLUME_UNIT_BYTES * VOLUME_UNIT_BYTES);
}

static json_t *render_capacity(const struct listing *listing, void *record)
{
    const struct node_pool *pool = record;
    const struct pool_space space = pool_space(pool);

    return json_pack(
        "{ss sb sI sI sI sI}", "pool", pool->name, "reflinks", pool->has_reflinks, "thin_bytes",
        usable_bytes(listing->context, MIN(space.thin_bytes, VOLUME_MAX_BYTES)), "thick_bytes",
        usable_bytes(listing->context, space.thick_bytes), "min_volume_bytes",
        (json_int_t)VOLUME_UNIT_BYTES, "max_volume_bytes", (json_int_t)pool_max_volume_bytes(pool));
}

static bool keeps(const struct request *request, const void *pool)
{
    return query_allows(request, "pool", ((const struct node_pool *)pool)->name);
}

int list_capacity(struct request *request)
{
    struct op *op = &request->op;
    struct tenant tenant;
    const struct listing listing = {&best_pool_list, .bound = http_query(request->http, "zone"),
                                    .keeps = keeps, .render = render_capacity, .context = &tenant};
    int r = op->is_cluster ? 0 : op_require_node(op, NULL);

    r = r ?: tenants_load(op->db, op->subject.tenant_id, &tenant);
    return r ?: reply_listing(request, &listing);
}
