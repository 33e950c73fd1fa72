#include "api/ops/metering.h"

#include <errno.h>
#include <time.h>

#include "api/catalog/run_time.h"
#include "api/core/space_accounting.h"
#include "api/http/reply.h"
#include "api/ops/fanout.h"

#define COUNTS "read_operations, read_bytes, write_operations, write_bytes"
#define SUM(column) "CAST(sum(" column ") AS BIGINT) AS " column
#define NOW "(SELECT run_us FROM catalog)"
// clang-format off
#define SELECT_METERING                                                                            \
    "SELECT coalesce(name, deleted_name), deleted_at, " BYTE_HOURS("volume", NOW) ", "             \
    BYTE_HOURS("snapshot", NOW) ", tenant_id FROM metering LEFT JOIN tenants ON id = tenant_id"
// clang-format on

static json_t *render_metering(struct sql_row *row)
{
    return json_pack("{ss ss so so sf sf}", "tenant_id", sql_text(row, 4), "tenant",
                     sql_text(row, 0), "deleted_at", render_optional_time(row, 1), "at",
                     render_time(time(NULL)), "volume_byte_hours", sql_real(row, 2),
                     "snapshot_byte_hours", sql_real(row, 3));
}

static int store_counts(struct sql_db *db, const char *node_id, json_t *reply)
{
    json_int_t of[4];
    const char *tenant_id;
    json_t *counts;
    int r = 0;

    json_object_foreach (reply, tenant_id, counts) {
        if (json_unpack(counts, "{sI sI sI sI}", "read_operations", &of[0], "read_bytes", &of[1],
                        "write_operations", &of[2], "write_bytes", &of[3]) < 0)
            return -EPROTO;
        if (r == 0 && (of[0] || of[2]))
            r = sql_run(
                db,
                "INSERT INTO metered_io VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant_id, "
                "node_id)"
                " DO UPDATE SET (" COUNTS ") = ($3, $4, $5, $6)"
                " WHERE (metered_io.read_operations, metered_io.write_operations) <> ($3, $5)",
                SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_INT(of[0]), SQL_INT(of[1]),
                SQL_INT(of[2]), SQL_INT(of[3]));
    }
    return r;
}

static int collect(struct node_visit *visit, const char *node_id, json_t *tenant_ids)
{
    struct catalog *catalog = visit->link->catalog;
    json_auto_t *order = json_pack("{sO}", "tenants", tenant_ids), *reply = NULL;

    return node_call(visit, node_id, "POST", "/v1/metering", order, &reply)
               ?: catalog_transact(catalog,
                                   store_counts(catalog->db, node_id ?: visit->status.id, reply));
}

int metering_collect_all(struct node_visit *visit, const char *node_id)
{
    struct catalog *catalog = visit->link->catalog;
    json_auto_t *ids = NULL;
    int r = catalog_transact(
        catalog,
        catalog_get_ids(
            catalog->db, &ids,
            "SELECT object_id FROM holders WHERE node_id = $1 AND object_id > 'ten' LIMIT 50000",
            SQL_TEXT(node_id)));

    return r < 0 || !json_array_size(ids) ? r : collect(visit, node_id, ids);
}

static int add_counts(struct sql_db *db, json_t *item)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(
        db, &row,
        "SELECT " SUM("read_operations") ", " SUM("read_bytes") ", " SUM(
            "write_operations") ", " SUM("write_bytes") " FROM metered_io WHERE tenant_id = $1",
        SQL_TEXT(json_optional_text(item, "tenant_id")));

    for (int i = 0; r == 0 && i < sql_column_count(row); i++)
        r = json_object_set_new(item, sql_column_name(row, i), json_integer(sql_int(row, i))) < 0
                ? -ENOMEM
                : 0;
    return r;
}

/* In a cluster, a node that does not answer counts with what it last reported. */
static int add_io(struct request *request, const json_t *items)
{
    json_auto_t *ids = json_array(), *nodes = NULL;
    int r = fanout_select(request, &nodes) ?: request_commit(request);
    json_t *item;
    size_t index;

    json_array_foreach (items, index, item)
        json_array_append(ids, json_object_get(item, "tenant_id"));
    for_each_id (node_id, nodes) {
        node_visit_renew(&request->visit);
        int collected = r ?: collect(&request->visit, node_id, ids);
        r = request->is_cluster ? r : collected;
    }
    r = r ?: request_begin(request);
    json_array_foreach (items, index, item)
        r = r ?: add_counts(request->db, item);
    return r;
}

static int reply_metering(struct request *request, const char *sql)
{
    int r =
        run_time_save(request->db) ?: reply_page(request, render_metering, sql, request->tenant_id);

    return r < 0 ? r : add_io(request, json_object_get(request->http->reply, "items"));
}

int metering_list(struct request *request)
{
    return reply_metering(request,
                          SELECT_METERING " WHERE tenant_id > $1 ORDER BY tenant_id LIMIT $2");
}

int metering_get(struct request *request)
{
    int r = reply_metering(request, SELECT_METERING " WHERE tenant_id = $3");
    json_t *only = json_array_get(json_object_get(request->http->reply, "items"), 0);

    return r < 0 ? r : http_reply(request->http, 200, json_incref(only));
}
