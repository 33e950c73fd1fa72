/* Giving up a pool that is missing or has failed, with all that it holds. */
#include <inttypes.h>

#include "api/catalog/outbox.h"
#include "api/core/loss.h"
#include "api/core/settings.h"
#include "api/http/reply.h"
#include "api/rest/nodes.h"
#include "api/rest/pools.h"

enum {
    FIRST_PROTOCOL = 2
};

struct abandonment {
    char node_id[ID_SIZE];
    const char *pool;
    bool force, is_down;
    uint64_t volumes, snapshots;
};

// clang-format off
#define COUNT_OF(kind)                                                                             \
    " (SELECT count(*) FROM volumes WHERE node_id = $1 AND pool = $2 AND kind = '" kind "'"        \
    "  AND " LOSS_IS_POSSIBLE "),"
#define SELECT_POOL                                                                                \
    "SELECT " POOL_IS_DOWN "," COUNT_OF("volume") COUNT_OF("snapshot")                             \
    " (SELECT protocol FROM nodes WHERE id = $1),"                                                 \
    " EXISTS (SELECT 1 FROM pools o JOIN nodes n ON n.id = o.node_id"                              \
    "  WHERE o.shared_id = p.shared_id AND o.health = 'ok' AND reachable)"                         \
    " FROM pools p WHERE node_id = $1 AND name = $2"
// clang-format on

/* A pool that is not configured leaves the list when it is abandoned, and a repeat has to work. */
static int require_abandoned(struct request *request, const struct abandonment *it)
{
    int r = catalog_has_row(request->db,
                            "SELECT 1 FROM pool_capacities WHERE name = $2 AND $1 IN ('', node_id)",
                            SQL_TEXT(it->node_id), SQL_TEXT(it->pool));

    return r == 0 ? refuse_missing(request, "pool", it->pool) : MIN(r, 0);
}

static int survey(struct request *request, struct abandonment *it)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(request->db, &row, SELECT_POOL, SQL_TEXT(it->node_id), SQL_TEXT(it->pool));

    if (r == -ENOENT)
        return require_abandoned(request, it);
    r = r ?: nodes_require(request, it->node_id);
    if (r != 0)
        return r;
    it->is_down = sql_bool(row, 0);
    it->volumes = sql_int(row, 1);
    it->snapshots = sql_int(row, 2);
    if (it->is_down && sql_int(row, 3) < FIRST_PROTOCOL)
        return refuse(request, 400, "not_supported",
                      "The pool's node runs a Berth that cannot give up a pool. Upgrade it first.");
    if (it->is_down && sql_bool(row, 4) && it->volumes + it->snapshots)
        return refuse(request, 409, "in_use",
                      "Another node reaches this pool in Ceph, so its data is not lost. Drain "
                      "this node instead.");
    return 0;
}

static int require_consent(struct request *request, const struct abandonment *it)
{
    if (!it->volumes && !it->snapshots)
        return 0;
    if (!it->is_down)
        return refuse(request, 409, "in_use",
                      "The pool '%s' is neither missing nor failed. Move or delete what it holds.",
                      it->pool);
    if (!it->force)
        return refuse(request, 409, "in_use",
                      "The pool '%s' has %" PRIu64 " volumes and %" PRIu64 " snapshots. To give "
                      "them up for lost, repeat with 'force'.",
                      it->pool, it->volumes, it->snapshots);
    return 0;
}

/* The order travels in the pool's settings, and so is repeated until the node has confirmed it. */
static int abandon(struct request *request, const struct abandonment *it)
{
    char id[ID_SIZE];

    id_generate(id, "pol");
    int r =
        catalog_get_id(request->db, id,
                       "INSERT INTO pool_capacities (id, node_id, name, capacity, is_abandoning)"
                       " VALUES ($1, $2, $3, '{}', TRUE) ON CONFLICT (node_id, name)"
                       " DO UPDATE SET is_abandoning = TRUE RETURNING id",
                       SQL_TEXT(id), SQL_TEXT(it->node_id), SQL_TEXT(it->pool));
    r = r ?: change_record(request->db, it->node_id, id);
    return r ?: loss_declare(request->db, it->node_id, it->pool) ?: settings_push(request, id);
}

int pools_abandon(struct request *request)
{
    struct abandonment it = {.pool = request->item};
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "force", JSON_OPTIONAL, &it.force);
    r = http_fields_finish(request->http, &fields) ?: pools_find_node(request, it.node_id);
    r = r ?: survey(request, &it) ?: require_consent(request, &it);
    if (r == 0 && it.is_down)
        r = abandon(request, &it);
    return r < 0 ? r
                 : http_reply(request->http, 200,
                              json_pack("{sI sI}", "lost_volumes", (json_int_t)it.volumes,
                                        "lost_snapshots", (json_int_t)it.snapshots));
}
