#include "api/capacity.h"

#include <inttypes.h>

#include "api/reply.h"

/* What the node leaves free when it allocates a thick volume. */
#define THICK_MARGIN_BYTES (32 * MIB)

#define POOLS                                                                                      \
    "total_bytes, free_bytes, max_volume_bytes, is_full, has_reflinks, overcommit_percent,"        \
    " thin_bytes, thick_bytes, pools.name FROM pools LEFT JOIN pool_charges USING (node_id, name)" \
    " LEFT JOIN pool_capacities USING (node_id, name)"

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
    NAME,
};

static uint64_t to_size(double bytes)
{
    return (uint64_t)MIN(MAX(bytes, 0), 0x1p62) / VOLUME_UNIT_BYTES * VOLUME_UNIT_BYTES;
}

static struct pool_room room_of(sqlite3_stmt *row)
{
    double ratio = sqlite3_column_double(row, OVERCOMMIT_PERCENT) / 100;
    double unpromised =
        sqlite3_column_double(row, TOTAL_BYTES) - sqlite3_column_double(row, THICK_BYTES);
    double thin = sqlite3_column_double(row, THIN_BYTES);
    double available = sqlite3_column_double(row, FREE_BYTES) - THICK_MARGIN_BYTES;
    struct pool_room room = {
        .thin_bytes = ratio > 0 ? to_size(unpromised * ratio - thin) : INT64_MAX,
        .thick_bytes = to_size(ratio > 0 ? MIN(available, unpromised - thin / ratio) : available),
        .max_volume_bytes =
            MIN((uint64_t)sqlite3_column_int64(row, MAX_VOLUME_BYTES), VOLUME_MAX_BYTES),
        .is_full = sqlite3_column_int(row, IS_FULL),
        .has_reflinks = sqlite3_column_int(row, HAS_REFLINKS),
    };

    sql_copy_text(row, NAME, room.name, sizeof(room.name));
    if (room.is_full)
        room.thin_bytes = room.thick_bytes = 0;
    return room;
}

int capacity_find_pool(struct request *request, const char *name, struct pool_room *room)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = node_require(&request->visit, NULL);

    if (r < 0)
        return r;
    r = sql_get(request->db, &row,
                "SELECT 0, " POOLS " WHERE node_id = $1 AND name = coalesce($2, name)"
                " ORDER BY name <> 'default', name LIMIT 1",
                SQL_TEXT(request->visit.status.id), SQL_TEXT(name));
    if (r == 0)
        *room = room_of(row);
    if (r != -ENOENT)
        return r;
    return name ? refuse_missing(request, "pool", name)
                : refuse(request, 503, "node_unavailable", "The storage node has no pool.");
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

    if (size_bytes > room->max_volume_bytes)
        return refuse(request, 422, "size_unsupported",
                      "The field 'size_bytes' is more than the %" PRIu64
                      " that the pool's filesystem can hold in one volume.",
                      room->max_volume_bytes);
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

static json_t *render_capacity(sqlite3_stmt *row)
{
    const struct pool_room room = room_of(row);
    uint64_t quota_bytes = MAX(sqlite3_column_int64(row, QUOTA_LEFT), 0);

    return json_pack("{ss sb sI sI sI sI}", "pool", room.name, "reflinks", room.has_reflinks,
                     "thin_bytes", show(MIN(room.thin_bytes, VOLUME_MAX_BYTES), quota_bytes),
                     "thick_bytes", show(room.thick_bytes, quota_bytes), "min_volume_bytes",
                     (json_int_t)VOLUME_UNIT_BYTES, "max_volume_bytes",
                     (json_int_t)room.max_volume_bytes);
}

static bool keeps(const struct request *request, sqlite3_stmt *row)
{
    return query_allows(request, "pool", sql_text(row, NAME));
}

int capacity_list(struct request *request)
{
    static const char sql[] =
        "SELECT (SELECT CASE WHEN used_volumes < quota_volumes"
        "  THEN quota_capacity_bytes - used_capacity_bytes ELSE 0 END FROM tenants WHERE id = $3),"
        " " POOLS " WHERE node_id IN (SELECT id FROM nodes WHERE reachable) AND name > $1"
        " ORDER BY name LIMIT $2";
    const struct listing listing = {render_capacity, keeps, sql, .scope = request->tenant_id};
    int r = node_require(&request->visit, NULL);

    return r < 0 ? r : reply_listing(request, &listing);
}
