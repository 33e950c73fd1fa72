#include "api/core/loss.h"

#include "api/catalog/nodes.h"
#include "api/catalog/volumes.h"
#include "api/core/lifecycle.h"
#include "api/core/move_steps.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"

int loss_declare(struct sql_db *db, const char *node_id, const char *pool)
{
    json_auto_t *tenants = NULL;
    int r = moves_end_for_loss(db, node_id, pool) ?: volumes_mark_lost(db, node_id, pool, &tenants);

    if (r < 0 || !json_array_size(tenants))
        return r;
    return space_recount(db) ?: ids_apply(db, tenants, admission_release);
}

int loss_tell(struct sql_db *db, const char *id)
{
    struct volume old;
    int r = volumes_load_stored(db, id, &old);

    if (r < 0 || !*old.name)
        return r ?: lifecycle_delete(db, id);
    struct volume new = old;
    TEXT_SET(new.last_failure, VOLUME_WAS_LOST);
    return volumes_update(db, &old, &new) ?: outbox_add(db, old.node_id, id);
}

int loss_catch_up(struct sql_db *db)
{
    json_auto_t *nodes = NULL;
    int r = nodes_list(db, NODES_RETIRED_WITH_CHARGES, &nodes);

    for_each_id (node_id, nodes)
        r = r ?: loss_declare(db, node_id, NULL);
    return r;
}
