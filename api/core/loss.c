#include "api/core/loss.h"

#include "api/catalog/outbox.h"
#include "api/core/lifecycle.h"
#include "api/core/qos_admission.h"
#include "api/core/space_accounting.h"
#include "api/ops/moves.h"

#define IN_PLACE "node_id = $1 AND ($2 IS NULL OR pool = $2)"

int loss_declare(struct sql_db *db, const char *node_id, const char *pool)
{
    static const char *const steps[] = {
        ("UPDATE volumes SET size_bytes = (SELECT size_bytes FROM growths WHERE id = volumes.id)"
         " WHERE " IN_PLACE " AND id IN (SELECT id FROM growths)"),
        "DELETE FROM growths WHERE id IN (SELECT id FROM volumes WHERE " IN_PLACE ")",
        /* Without QoS settings, it reserves nothing. */
        ("UPDATE volumes SET state = CASE state WHEN 'deleting' THEN state ELSE 'lost' END,"
         " is_charged = FALSE, fill_from = NULL, percent = NULL, qos = '{}', policy_id = NULL"
         " WHERE " IN_PLACE),
        NULL,
    };
    int r = moves_end_for_loss(db, node_id, pool)
                ?: sql_run_each(db, steps, SQL_TEXT(node_id), SQL_TEXT(pool));

    if (r < 0 || !sql_changes(db))
        return r;
    return charges_recount(db)
               ?: catalog_apply(db, admission_release,
                                "SELECT DISTINCT tenant_id FROM volumes WHERE " IN_PLACE,
                                SQL_TEXT(node_id), SQL_TEXT(pool));
}

int loss_tell(struct sql_db *db, const char *id)
{
    char node_id[ID_SIZE];
    int r = catalog_get_id(db, node_id,
                           "UPDATE volumes SET last_failure = 'volume_lost'"
                           " WHERE id = $1 AND name IS NOT NULL RETURNING node_id",
                           SQL_TEXT(id));

    return r == -ENOENT ? lifecycle_delete(db, id) : r ?: change_record(db, node_id, id);
}

static int lose_node(struct sql_db *db, const char *node_id)
{
    return loss_declare(db, node_id, NULL);
}

int loss_catch_up(struct sql_db *db)
{
    return catalog_apply(db, lose_node,
                         "SELECT id FROM nodes n WHERE state = 'retired' AND EXISTS"
                         " (SELECT 1 FROM volumes WHERE node_id = n.id AND is_charged)");
}
