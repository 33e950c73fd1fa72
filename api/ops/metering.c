#include "api/ops/metering.h"

#include "api/catalog/metering.h"
#include "api/catalog/run_time.h"
#include "api/catalog/subscriptions.h"
#include "api/ops/fanout.h"

static int store_counts(struct sql_db *db, const char *node_id, json_t *reply)
{
    const char *tenant_id;
    json_t *reported;
    int r = 0;

    json_object_foreach (reply, tenant_id, reported) {
        struct metering counts = {0};

        if (json_unpack(reported, "{sI sI sI sI}", "read_operations", &counts.read_operations,
                        "read_bytes", &counts.read_bytes, "write_operations",
                        &counts.write_operations, "write_bytes", &counts.write_bytes) < 0)
            return -EPROTO;
        TEXT_SET(counts.tenant_id, tenant_id);
        if (r == 0 && (counts.read_operations || counts.write_operations))
            r = metering_store_io(db, node_id, &counts);
    }
    return r;
}

static int collect(struct node_calls *calls, const char *node_id, json_t *tenant_ids)
{
    json_auto_t *order = json_pack("{sO}", "tenants", tenant_ids), *reply = NULL;

    return node_call(calls, node_id, "POST", "/v1/metering", order, &reply)
               ?: catalog_write(calls->client->catalog,
                                store_counts(db, node_id ?: calls->status.id, reply));
}

int metering_collect_all(struct node_calls *calls, const char *node_id)
{
    json_auto_t *ids = NULL;
    int r = catalog_read(calls->client->catalog, subscriptions_list_tenants(db, node_id, &ids));

    return r < 0 || !json_array_size(ids) ? r : collect(calls, node_id, ids);
}

/* The run time is saved, so that no crash can take back byte-hours that have been reported. */
int metering_refresh(struct op *op, const char *scope, json_t *tenant_ids)
{
    json_auto_t *nodes = NULL;
    int r = fanout_select(op, scope, &nodes) ?: op_commit(op);

    for_each_id (node_id, nodes) {
        node_calls_renew(&op->calls);
        int collected = r ?: collect(&op->calls, node_id, tenant_ids);
        r = op->is_cluster ? r : collected;
    }
    return r ?: catalog_write(op->catalog, run_time_save(db)) ?: op_begin(op);
}
