#include "api/jobs/housekeeping.h"

#include "api/catalog/audit.h"
#include "api/catalog/run_time.h"
#include "api/catalog/views/chores.h"
#include "api/core/audit_trim.h"
#include "api/core/lifecycle.h"
#include "api/core/loss.h"

enum {
    BATCH = 200,
    PRUNE_BATCHES = 20,
};

static const struct {
    const char *action; /* in the audit trail */
    int (*apply)(struct sql_db *db, const char *id);
} chores[CHORE_COUNT] = {
    [CHORE_PURGE] = {"purge", lifecycle_delete},
    [CHORE_TELL_LOSS] = {"lose", loss_tell},
    [CHORE_DETACH] = {"detach", lifecycle_delete},
    [CHORE_DELETE_VOLUME] = {"delete", lifecycle_delete},
    [CHORE_REMOVE_TENANT] = {"delete", lifecycle_remove_tenant},
};

/* Returns for how many objects it was due. */
static int do_chore(struct sql_db *db, enum chore chore)
{
    json_auto_t *ids = NULL;
    int r = chores_list_due(db, chore, BATCH, &ids);

    for_each_id (id, ids) {
        r = r ?: audit_record_own(db, chores[chore].action, id, NULL);
        r = r ?: chores[chore].apply(db, id);
    }
    return r ?: (int)json_array_size(ids);
}

/* An old copy of the catalog would purge volumes that have been restored since. */
static int do_chores(struct sql_db *db)
{
    int total = 0, r = freshness_read(db);

    if (r != FRESHNESS_CURRENT)
        return MIN(r, 0);
    for (enum chore chore = 0; r >= 0 && chore < CHORE_COUNT; chore++) {
        r = do_chore(db, chore);
        total += r;
    }
    return r < 0 ? r : total;
}

bool housekeeping_run(struct service *service)
{
    struct catalog *catalog = &service->catalog;
    int more = 1, trimmed = 1;

    catalog_write(catalog, run_time_keep(db, service->is_leader));
    catalog_is_full(catalog);
    for (int i = 0; more > 0 && i < PRUNE_BATCHES; i++)
        more = catalog_write(catalog, audit_prune(db, service->settings->keep_audit_seconds));
    for (int i = 0; trimmed > 0 && i < PRUNE_BATCHES; i++)
        trimmed = audit_trim_all(service);
    return catalog_write(catalog, do_chores(db)) > 0 || more > 0 || trimmed > 0;
}
