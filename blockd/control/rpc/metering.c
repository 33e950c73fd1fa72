#include "blockd/control/rpc/metering.h"

#include "blockd/control/rpc/errors.h"
#include "blockd/control/state/metering.h"

static int add_counts_locked(struct node *node, const char *id, json_t *reply)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(node->db, &row,
                    "SELECT read_operations, read_bytes, write_operations, write_bytes"
                    " FROM (SELECT 1) LEFT JOIN metering ON tenant = $1",
                    SQL_TEXT(id));
    json_auto_t *counts = json_object();

    for (int i = 0; r == 0 && i < sql_column_count(row); i++) {
        if (json_object_set_new(counts, sql_column_name(row, i), json_integer(sql_int(row, i))) < 0)
            r = -ENOMEM;
    }
    return r == 0 && json_object_set(reply, id, counts) < 0 ? -ENOMEM : r;
}

int rpc_post_metering(struct http_exchange *exchange)
{
    struct node *node = exchange->context;
    json_auto_t *reply = json_object();
    struct json_fields fields;
    int r = http_fields(exchange, &fields);

    if (r < 0)
        return r;
    const json_t *ids = json_field_any(&fields, "tenants");
    r = http_fields_finish(exchange, &fields);
    NODE_LOCKED(node);
    if (r == 0)
        r = metering_store_locked(
            node, json_array_size(ids) == 1 ? json_string_value(json_array_get(ids, 0)) : NULL);
    for (size_t i = 0; r == 0 && i < json_array_size(ids); i++)
        r = add_counts_locked(node, json_string_value(json_array_get(ids, i)) ?: "", reply);
    return r < 0 ? rpc_report_failure(exchange, r) : http_reply(exchange, 200, json_incref(reply));
}
