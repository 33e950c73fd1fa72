#include "api/core/pool_space.h"

#include <inttypes.h>
#include <string.h>

#include "api/http/reply.h"
#include "api/rest/nodes.h"

/* What the node leaves free when it allocates a thick volume. */
#define THICK_MARGIN_BYTES (32 * MIB)

/* What nodes share counts for all of them. */
#define CHARGED(column)                                                                            \
    "CASE WHEN shared_id IS NULL OR overcommit_percent IS NULL THEN g." column " ELSE"             \
    " (SELECT sum(o." column ") FROM pools q JOIN pool_charges o USING (node_id, name)"            \
    " WHERE q.name = p.name AND q.shared_id = p.shared_id) END AS " column

#define POOLS                                                                                      \
    "total_bytes, free_bytes, max_volume_bytes, is_full, has_reflinks, "                           \
    "overcommit_percent, " CHARGED("thin_bytes") ", " CHARGED(                                     \
        "thick_bytes") ", p.node_id, shared_id, block_bytes, health, p.name"                       \
                       " FROM pools p LEFT JOIN pool_charges g ON g.node_id = p.node_id AND "      \
                       "g.name = p.name"                                                           \
                       " LEFT JOIN pool_capacities c ON c.node_id = p.node_id AND c.name = p.name"

enum column {
    QUOTA_LEFT,
    TOTAL_BYTES,
    FREE_BYTES,
    MAX_VOLUME_BYTES,
    IS_FULL,
    HAS_REFLINKS,
    OVERCOMMIT_PERCENT,
    THIN_BYTES,
    THICK_BYTES,
    NODE_ID,
    SHARED_ID,
    BLOCK_BYTES,
    HEALTH,
    NAME,
};

static uint64_t to_size(double bytes)
{
    return (uint64_t)MIN(MAX(bytes, 0), 0x1p62) / VOLUME_UNIT_BYTES * VOLUME_UNIT_BYTES;
}

static struct pool_room room_of(struct sql_row *row)
{
    double ratio = sql_real(row, OVERCOMMIT_PERCENT) / 100;
    double unpromised = sql_real(row, TOTAL_BYTES) - sql_real(row, THICK_BYTES);
    double thin = sql_real(row, THIN_BYTES);
    double available = sql_real(row, FREE_BYTES) - THICK_MARGIN_BYTES;
    struct pool_room room = {
        .thin_bytes = ratio > 0 ? to_size(unpromised * ratio - thin) : INT64_MAX,
        .thick_bytes = to_size(ratio > 0 ? MIN(available, unpromised - thin / ratio) : available),
        .max_volume_bytes = MIN((uint64_t)sql_int(row, MAX_VOLUME_BYTES), VOLUME_MAX_BYTES),
        .block_bytes = sql_int(row, BLOCK_BYTES),
        .is_full = sql_bool(row, IS_FULL),
        .is_missing = strcmp(sql_text(row, HEALTH), "missing") == 0,
        .has_reflinks = sql_bool(row, HAS_REFLINKS),
    };

    sql_copy_text(row, NODE_ID, room.node_id, sizeof(room.node_id));
    sql_copy_text(row, SHARED_ID, room.shared_id, sizeof(room.shared_id));
    sql_copy_text(row, NAME, room.name, sizeof(room.name));
    if (room.is_full || room.is_missing)
        room.thin_bytes = room.thick_bytes = 0;
    return room;
}

int capacity_find_pool(struct request *request, const char *node_id, const char *name,
                       struct pool_room *room)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = nodes_require(request, node_id)
                ?: sql_get(request->db, &row,
                           "SELECT 0, " POOLS " WHERE p.node_id = $1 AND p.name = $2",
                           SQL_TEXT(node_id), SQL_TEXT(name));

    if (r == 0)
        *room = room_of(row);
    return r == -ENOENT ? refuse_missing(request, "pool", name) : r;
}

int capacity_require_present(struct request *request, const struct pool_room *room)
{
    return room->is_missing ? refuse(request, 503, "pool_missing", NODE_POOL_MISSING) : 0;
}

/* Exact figures would let a tenant watch the others at work, so it gets four bits of them, both in
 * reports and in what is refused. */
static uint64_t blur(uint64_t room_bytes)
{
    uint64_t step = UINT64_C(1) << (60 - __builtin_clzll(room_bytes | 8 * VOLUME_UNIT_BYTES));

    return room_bytes / step * step;
}

int capacity_check(struct request *request, const struct pool_room *room, bool thick,
                   uint64_t size_bytes, uint64_t added_bytes)
{
    uint64_t room_bytes = thick ? room->thick_bytes : room->thin_bytes;

    if (room->is_missing)
        return capacity_require_present(request, room);
    if (size_bytes > room->max_volume_bytes)
        return refuse(request, 422, "size_unsupported",
                      "The field 'size_bytes' is more than the %" PRIu64
                      " that the pool's filesystem can hold in one volume.",
                      room->max_volume_bytes);
    if (thick && *room->shared_id)
        return refuse(request, 400, "not_supported",
                      "The pool '%s' is in Ceph, which has no thick volumes.", room->name);
    if (room->is_full)
        return refuse(request, 507, "no_space", "The pool '%s' is full.", room->name);
    if (added_bytes > (request->caller.role == ROLE_OPERATOR ? room_bytes : blur(room_bytes)))
        return refuse(request, 507, "no_space",
                      "The pool '%s' has no room for %" PRIu64 " more %s.", room->name, added_bytes,
                      thick ? "bytes of thick volumes" : "bytes within its overcommit ratio");
    return 0;
}

static json_int_t show(uint64_t room_bytes, uint64_t quota_bytes)
{
    return MIN(blur(room_bytes), quota_bytes / VOLUME_UNIT_BYTES * VOLUME_UNIT_BYTES);
}

static json_t *render_capacity(struct sql_row *row)
{
    const struct pool_room room = room_of(row);
    uint64_t quota_bytes = MAX(sql_int(row, QUOTA_LEFT), 0);

    return json_pack("{ss sb sI sI sI sI}", "pool", room.name, "reflinks", room.has_reflinks,
                     "thin_bytes", show(MIN(room.thin_bytes, VOLUME_MAX_BYTES), quota_bytes),
                     "thick_bytes", show(room.thick_bytes, quota_bytes), "min_volume_bytes",
                     (json_int_t)VOLUME_UNIT_BYTES, "max_volume_bytes",
                     (json_int_t)room.max_volume_bytes);
}

static bool keeps(const struct request *request, struct sql_row *row)
{
    return query_allows(request, "pool", sql_text(row, NAME));
}

int capacity_list(struct request *request)
{
    static const char sql[] =
        "SELECT (SELECT CASE WHEN used_volumes < quota_volumes"
        "  THEN quota_capacity_bytes - used_capacity_bytes ELSE 0 END FROM tenants WHERE id = $3),"
        " " POOLS " WHERE p.name > $1 AND p.node_id = (SELECT q.node_id FROM pools q"
        "  JOIN nodes n ON n.id = q.node_id WHERE q.name = p.name AND " NODE_TAKES_VOLUMES
        "  AND ($4 IS NULL OR q.zone = $4) ORDER BY q.headroom DESC LIMIT 1) ORDER BY p.name LIMIT "
        "$2";
    const struct listing listing = {render_capacity, keeps, sql, .scope = request->tenant_id,
                                    .before = http_query(request->http, "zone")};
    int r = request->is_cluster ? 0 : node_require_local(&request->visit, NULL);

    return r < 0 ? r : reply_listing(request, &listing);
}
