/* Each tenant's operations and bytes, for billing. Only what is stored is ever reported, so a crash
 * can lose the last few seconds but never makes a count go back. */
#include "blockd/control/node.h"
#include "blockd/control/rpc/routes.h"
#include "common/index.h"

static int add_to_row(struct sql_db *db, const struct tenant *tenant, const struct io_totals *now)
{
    const struct io_counts *read = &now[QOS_READ].counts, *write = &now[QOS_WRITE].counts;
    const struct io_counts *old_read = &tenant->metered[QOS_READ];
    const struct io_counts *old_write = &tenant->metered[QOS_WRITE];

    if (memcmp(read, old_read, sizeof(*read)) == 0 && memcmp(write, old_write, sizeof(*write)) == 0)
        return 0;
    return sql_run(db,
                   "INSERT INTO metering VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO UPDATE"
                   " SET read_operations = read_operations + $2, read_bytes = read_bytes + $3,"
                   " write_operations = write_operations + $4, write_bytes = write_bytes + $5",
                   SQL_TEXT(tenant->id), SQL_INT(read->operations - old_read->operations),
                   SQL_INT(read->bytes - old_read->bytes),
                   SQL_INT(write->operations - old_write->operations),
                   SQL_INT(write->bytes - old_write->bytes));
}

struct round {
    struct sql_db *db;
    const char *only_id;
    int result;
};

static void store_tenant(void *object, void *context)
{
    struct tenant *tenant = object;
    struct round *round = context;
    struct io_totals totals[QOS_LANE_COUNT] = {0};

    if (round->result < 0 || (round->only_id && strcmp(tenant->id, round->only_id) != 0))
        return;
    tenant_add_up_io(tenant, totals);
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        tenant->being_metered[lane] = totals[lane].counts;
    round->result = add_to_row(round->db, tenant, totals);
}

static void settle(void *object, void *context)
{
    struct tenant *tenant = object;
    const struct round *round = context;

    if (round->result == 0)
        memcpy(tenant->metered, tenant->being_metered, sizeof(tenant->metered));
    else
        memcpy(tenant->being_metered, tenant->metered, sizeof(tenant->metered));
}

int metering_store(struct node *node, const char *only_id)
{
    struct round round = {node->db, only_id, sql_begin(node->db)};

    if (round.result < 0)
        return round.result;
    index_for_each(&node->tenants, store_tenant, &round);
    round.result = sql_end(node->db, round.result);
    index_for_each(&node->tenants, settle, &round);
    return round.result;
}

static int add_counts(struct node *node, const char *id, json_t *reply)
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

int control_post_metering(struct http_exchange *exchange)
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
        r = metering_store(
            node, json_array_size(ids) == 1 ? json_string_value(json_array_get(ids, 0)) : NULL);
    for (size_t i = 0; r == 0 && i < json_array_size(ids); i++)
        r = add_counts(node, json_string_value(json_array_get(ids, i)) ?: "", reply);
    return r < 0 ? control_report_failure(exchange, r)
                 : http_reply(exchange, 200, json_incref(reply));
}
