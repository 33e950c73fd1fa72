#include "api/catalog/views/chores.h"

#include <time.h>

#include "api/catalog/run_time.h"
#include "api/catalog/sql/query.h"
#include "model/volume.h"

#define LEAVING "(SELECT id FROM tenants WHERE state = 'deleting')"

/* Each selects up to $1 objects that are due at the time $2 and the run time $3. */
static const char *const due[CHORE_COUNT] = {
    /* A purge has to be due by both clocks. The wall clock is ignored if it now shows a time before
       the deletion, since it must have been wrong. */
    [CHORE_PURGE] = ("SELECT id FROM volumes WHERE state = 'deleted' AND purge_run_us <= $3"
                     " AND (purge_at <= $2 OR deleted_at > $2) LIMIT $1"),
    [CHORE_TELL_LOSS] = ("SELECT id FROM volumes WHERE state = 'lost' AND (name IS NULL"
                         " OR coalesce(last_failure, '') <> '" VOLUME_WAS_LOST "') LIMIT $1"),
    [CHORE_DETACH] = ("SELECT a.id FROM sessions s JOIN attachments a ON a.session_id = s.id"
                      " WHERE s.tenant_id IN " LEAVING " AND a.state <> 'detaching' LIMIT $1"),
    [CHORE_DELETE_VOLUME] =
        ("SELECT id FROM volumes v WHERE tenant_id IN " LEAVING " AND state <> 'deleting'"
         " AND NOT EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)"
         " AND NOT EXISTS (SELECT 1 FROM volumes WHERE fill_from = v.id) LIMIT $1"),
    [CHORE_REMOVE_TENANT] =
        ("SELECT id FROM tenants t WHERE state = 'deleting'"
         " AND NOT EXISTS (SELECT 1 FROM volumes WHERE tenant_id = t.id)"
         " AND NOT EXISTS (SELECT 1 FROM sessions WHERE tenant_id = t.id) LIMIT $1"),
};

int chores_list_due(struct sql_db *db, enum chore chore, unsigned most, json_t **ids)
{
    return catalog_get_ids(db, ids, due[chore], SQL_INT(most), SQL_INT(time(NULL)),
                           SQL_INT(run_time_us()));
}
