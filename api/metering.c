#include "api/metering.h"

#include <stdio.h>

#include "api/charges.h"
#include "api/reply.h"
#include "common/clock.h"

#define NOW "CAST($4 AS BIGINT)"
#define SELECT_METERING                                                                            \
    "SELECT coalesce(name, deleted_name), deleted_at, " NOW                                        \
    ", " BYTE_HOURS("volume", NOW) ", " BYTE_HOURS(                                                \
        "snapshot", NOW) ", tenant_id FROM metering LEFT JOIN tenants ON id = tenant_id"

static json_t *render_metering(sqlite3_stmt *row)
{
    return json_pack("{ss ss so so sf sf}", "tenant_id", sql_text(row, 5), "tenant",
                     sql_text(row, 0), "deleted_at", render_optional_time(row, 1), "at",
                     render_time(sqlite3_column_int64(row, 2) / US_PER_SECOND), "volume_byte_hours",
                     sqlite3_column_double(row, 3), "snapshot_byte_hours",
                     sqlite3_column_double(row, 4));
}

static int add_io(struct request *request, const json_t *items)
{
    json_auto_t *ids = json_array(), *order = json_pack("{sO}", "tenants", ids), *counts = NULL;
    json_t *item;
    size_t index;

    json_array_foreach (items, index, item)
        json_array_append(ids, json_object_get(item, "tenant_id"));
    int r = node_call(&request->visit, NULL, "POST", "/v1/metering", order, &counts);
    json_array_foreach (items, index, item) {
        const char *id = json_string_value(json_object_get(item, "tenant_id"));
        if (r == 0 && json_object_update(item, json_object_get(counts, id)) < 0)
            r = node_fail(&request->visit);
    }
    return r;
}

static int reply_metering(struct request *request, const char *sql)
{
    char now_us[24];

    snprintf(now_us, sizeof(now_us), "%jd", (intmax_t)unix_us());
    int r =
        reply_listing(request, &(struct listing){render_metering, .sql = sql,
                                                 .scope = request->tenant_id, .before = now_us});
    if (r == 0)
        r = request_commit(request);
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
