#include "blockd/control/state/metering.h"

#include "common/index.h"

void tenant_add_up_io_locked(const struct tenant *tenant, struct io_totals totals[QOS_LANE_COUNT])
{
    io_totals_add(totals, tenant->past_io);
    list_for_each (struct volume, volume, &tenant->volumes, tenant_link) {
        list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
            io_totals_add(totals, attachment->stats.totals);
    }
}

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
    tenant_add_up_io_locked(tenant, totals);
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

int metering_store_locked(struct node *node, const char *only_id)
{
    struct round round = {node->db, only_id, sql_begin(node->db)};

    if (round.result < 0)
        return round.result;
    index_for_each(&node->tenants, store_tenant, &round);
    round.result = sql_end(node->db, round.result);
    index_for_each(&node->tenants, settle, &round);
    return round.result;
}
