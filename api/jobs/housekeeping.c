#include "api/jobs/housekeeping.h"

#include <time.h>

#include "api/catalog/run_time.h"
#include "api/core/lifecycle.h"
#include "api/core/loss.h"
#include "api/rest/tenants.h"

enum {
    BATCH = 200,
    PRUNE_BATCHES = 20,
};

#define LEAVING "(SELECT id FROM tenants WHERE state = 'deleting')"

/* Each selects up to $1 objects that are due at the time $2 and the run time $3. */
static const struct chore {
    const char *action, *select;
    int (*apply)(struct sql_db *db, const char *id);
} chores[] = {
    /* The wall clock can only put a purge off, and not even that if it was ahead at the deletion.
     */
    {"purge",
     "SELECT id FROM volumes WHERE state = 'deleted' AND purge_run_us <= $3"
     " AND (purge_at <= $2 OR deleted_at > $2) LIMIT $1",
     lifecycle_delete},
    {"lose", "SELECT id FROM volumes WHERE " LOSS_IS_UNTOLD " LIMIT $1", loss_tell},
    {"detach",
     "SELECT a.id FROM sessions s JOIN attachments a ON a.session_id = s.id"
     " WHERE s.tenant_id IN " LEAVING " AND a.state <> 'detaching' LIMIT $1",
     lifecycle_delete},
    {"delete",
     "SELECT id FROM volumes v WHERE tenant_id IN " LEAVING " AND state <> 'deleting'"
     " AND NOT EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)"
     " AND NOT EXISTS (SELECT 1 FROM volumes WHERE fill_from = v.id) LIMIT $1",
     lifecycle_delete},
    {"delete",
     "SELECT id FROM tenants t WHERE state = 'deleting'"
     " AND NOT EXISTS (SELECT 1 FROM volumes WHERE tenant_id = t.id)"
     " AND NOT EXISTS (SELECT 1 FROM sessions WHERE tenant_id = t.id) LIMIT $1",
     tenants_remove},
};

/* Returns how many it has selected. */
static int select_due(struct sql_db *db, const struct chore *chore, char ids[BATCH][ID_SIZE])
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int count = 0, r = sql_query(db, &row, chore->select, SQL_INT(BATCH), SQL_INT(time(NULL)),
                                 SQL_INT(run_time_us()));

    while (r >= 0 && (r = sql_next(row)) > 0)
        sql_copy_text(row, 0, ids[count++], ID_SIZE);
    return r < 0 ? r : count;
}

static int do_chore(struct sql_db *db, const struct chore *chore)
{
    char ids[BATCH][ID_SIZE];
    int r = 0, count = select_due(db, chore, ids);

    for (int i = 0; r == 0 && i < count; i++) {
        r = audit_record_own(db, chore->action, ids[i], NULL);
        if (r == 0)
            r = chore->apply(db, ids[i]);
    }
    return r < 0 ? r : count;
}

/* An old copy of the catalog would purge volumes that have been restored since. */
static int do_chores(struct sql_db *db)
{
    int total = 0, r = lineage_read(db);

    if (r != LINEAGE_CURRENT)
        return MIN(r, 0);
    for (size_t i = 0; r >= 0 && i < ARRAY_COUNT(chores); i++) {
        r = do_chore(db, &chores[i]);
        total += r;
    }
    return r < 0 ? r : total;
}

bool housekeeping_run(struct api *api)
{
    struct catalog *catalog = &api->catalog;
    int more = 1;

    catalog_transact(catalog, run_time_keep(catalog->db, api->is_leader));
    catalog_transact(catalog, catalog_is_full(catalog));
    for (int i = 0; more > 0 && i < PRUNE_BATCHES; i++)
        more =
            catalog_transact(catalog, audit_prune(catalog->db, api->options->keep_audit_seconds));
    return catalog_transact(catalog, do_chores(catalog->db)) > 0 || more > 0;
}
