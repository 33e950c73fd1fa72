#include "api/rest/pools.h"

#include <stdio.h>

#include "api/catalog/outbox.h"
#include "api/core/pool_space.h"
#include "api/core/qos_admission.h"
#include "api/core/settings.h"
#include "api/http/reply.h"
#include "api/rest/nodes.h"

#define SELECT_POOLS                                                                               \
    "SELECT p.name, p.node_id, cache, block_bytes, total_bytes, free_bytes,"                       \
    " coalesce(c.capacity, '{}'), (SELECT sum(part) FROM reservations r"                           \
    "  WHERE r.node_id = p.node_id AND r.pool = p.name AND part > 0), c.id, overcommit_percent,"   \
    " max_volume_bytes, is_full, has_reflinks, thin_bytes, thick_bytes,"                           \
    " CASE WHEN (SELECT reachable FROM nodes WHERE id = p.node_id) THEN health ELSE 'unknown' "    \
    "END,"                                                                                         \
    " type, zone, trouble, p.node_id || p.name"                                                    \
    " FROM pools p LEFT JOIN pool_charges g ON g.node_id = p.node_id AND g.name = p.name"          \
    " LEFT JOIN pool_capacities c ON c.node_id = p.node_id AND c.name = p.name"

enum column {
    NAME,
    NODE_ID,
    CACHE,
    BLOCK_BYTES,
    TOTAL_BYTES,
    FREE_BYTES,
    CAPACITY,
    RESERVED_PART,
    CAPACITY_ID,
    OVERCOMMIT_PERCENT,
    MAX_VOLUME_BYTES,
    IS_FULL,
    HAS_REFLINKS,
    THIN_BYTES,
    THICK_BYTES,
    HEALTH,
    TYPE,
    ZONE,
    TROUBLE,
};

enum {
    OVERCOMMIT_RATIO_MAX = 1000
};

static json_t *render_pool(struct sql_row *row)
{
    double ratio = sql_real(row, OVERCOMMIT_PERCENT) / 100;

    return json_pack(
        "{ss ss ss sI sI sI sb sb sI sI sI so so sI ss ss ss? ss?}", "name", sql_text(row, NAME),
        "node_id", sql_text(row, NODE_ID), "cache", sql_text(row, CACHE), "block_bytes",
        sql_int(row, BLOCK_BYTES), "total_bytes", sql_int(row, TOTAL_BYTES), "free_bytes",
        sql_int(row, FREE_BYTES), "full", sql_bool(row, IS_FULL), "reflinks",
        sql_bool(row, HAS_REFLINKS), "max_volume_bytes",
        MIN(sql_int(row, MAX_VOLUME_BYTES), (json_int_t)VOLUME_MAX_BYTES), "thin_bytes",
        sql_int(row, THIN_BYTES), "thick_bytes", sql_int(row, THICK_BYTES), "overcommit_ratio",
        ratio > 0 ? json_real(ratio) : json_null(), "capacity",
        json_loads(sql_text(row, CAPACITY), 0, NULL), "reserved_percent",
        (json_int_t)howmany(sql_int(row, RESERVED_PART), QOS_WHOLE_POOL / 100), "health",
        sql_text(row, HEALTH), "type", sql_text(row, TYPE), "zone", sql_optional_text(row, ZONE),
        "trouble", sql_optional_text(row, TROUBLE));
}

int pools_list(struct request *request)
{
    return reply_page(
        request, render_pool,
        SELECT_POOLS " WHERE p.node_id || p.name > $1 ORDER BY p.node_id || p.name LIMIT $2", NULL);
}

int pools_find_node(struct request *request, char node_id[ID_SIZE])
{
    /* In a cluster, the pool's name can be enough. */
    int r =
        !request->is_cluster || http_query(request->http, "node")
            ? -ENOENT
            : catalog_get_id(request->db, node_id,
                             "SELECT min(node_id) FROM pools WHERE name = $1 HAVING count(*) < 2",
                             SQL_TEXT(request->item));

    return r == -ENOENT ? nodes_find_in_query(request, node_id) : r;
}

static int find(struct request *request, struct sql_row **row, char node_id[ID_SIZE])
{
    int r = pools_find_node(request, node_id)
                ?: sql_get(request->db, row, SELECT_POOLS " WHERE p.node_id = $1 AND p.name = $2",
                           SQL_TEXT(node_id), SQL_TEXT(request->item));

    return r == -ENOENT ? refuse_missing(request, "pool", request->item) : r;
}

int pools_get(struct request *request)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    char node_id[ID_SIZE];
    int r = find(request, &row, node_id);

    return r < 0 ? r : http_reply(request->http, 200, render_pool(row));
}

static int load_capacity(struct request *request, char id[ID_SIZE], char node_id[ID_SIZE],
                         struct qos_capacity *capacity, uint64_t *overcommit_percent)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = find(request, &row, node_id) ?: nodes_require(request, node_id);

    if (r < 0)
        return r;
    sql_copy_text(row, CAPACITY_ID, id, ID_SIZE);
    *overcommit_percent = sql_int(row, OVERCOMMIT_PERCENT);
    if (!*id)
        id_generate(id, "pol");
    return qos_parse_capacity(sql_text(row, CAPACITY), capacity);
}

/* A direction that cost nothing could take all of the pool. */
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

static int read_capacity(struct request *request, struct qos_capacity *capacity,
                         uint64_t *overcommit_percent)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_overcommit(&fields, overcommit_percent);
    qos_read_capacity(&fields, "capacity", capacity);
    if (!covers_both_lanes(capacity))
        json_field_refuse(&fields, "capacity", "must cover both reads and writes");
    return http_fields_finish(request->http, &fields);
}

int pools_update(struct request *request)
{
    char id[ID_SIZE], node_id[ID_SIZE], text[QOS_TEXT_SIZE];
    struct qos_capacity capacity;
    uint64_t overcommit_percent = 0;
    int r = load_capacity(request, id, node_id, &capacity, &overcommit_percent);

    if (r == 0)
        r = read_capacity(request, &capacity, &overcommit_percent);
    if (r == 0)
        r = qos_format(text, qos_capacity_to_json(&capacity));
    if (r == 0)
        r = sql_run(request->db,
                    "INSERT INTO pool_capacities (id, node_id, name, capacity, overcommit_percent)"
                    " VALUES ($1, $2, $3, $4, nullif($5, 0)) ON CONFLICT (id) DO UPDATE"
                    " SET capacity = $4, overcommit_percent = nullif($5, 0)",
                    SQL_TEXT(id), SQL_TEXT(node_id), SQL_TEXT(request->item), SQL_TEXT(text),
                    SQL_INT(overcommit_percent));
    if (r == 0)
        r = admission_check_users(request, NULL);
    if (r == 0)
        r = change_record(request->db, node_id, id);
    if (r == 0)
        r = settings_push(request, id);
    return r < 0 ? r : pools_get(request);
}

static int check_may_measure(struct request *request, char node_id[ID_SIZE])
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct json_fields fields;
    bool force = false;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "force", JSON_OPTIONAL, &force);
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = find(request, &row, node_id);
    if (r == 0 && !force)
        r = catalog_has_row(request->db,
                            "SELECT 1 FROM attachments JOIN volumes v ON v.id = volume_id"
                            " WHERE v.node_id = $1 AND v.pool = $2",
                            SQL_TEXT(node_id), SQL_TEXT(request->item));
    if (r > 0)
        return refuse(request, 409, "in_use",
                      "The pool has attached volumes, which a measurement would slow and which "
                      "would lower its result. Set 'force' to measure anyway.");
    return r;
}

int pools_measure(struct request *request)
{
    json_auto_t *empty = json_object(), *capacity = NULL;
    char path[NODE_TEXT_MAX_BYTES + 32], node_id[ID_SIZE];
    int r = check_may_measure(request, node_id);

    snprintf(path, sizeof(path), "/v1/pools/%s/measurement", request->item);
    if (r == 0)
        r = request_commit(request);
    if (r == 0)
        r = node_call(&request->visit, node_id, "POST", path, empty, &capacity);
    return r < 0 ? r : http_reply(request->http, 200, json_pack("{sO}", "capacity", capacity));
}
