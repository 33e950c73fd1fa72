/* Deleting a tenant. One that is deleted by force is emptied by housekeeping.c. */
#include <time.h>

#include "api/catalog/subscriptions.h"
#include "api/http/reply.h"
#include "api/rest/tenants.h"

static int has_state(struct request *request, const char *state)
{
    return catalog_has_row(request->db, "SELECT 1 FROM tenants WHERE id = $1 AND state = $2",
                           SQL_TEXT(request->tenant_id), SQL_TEXT(state));
}

int tenants_require_staying(struct request *request)
{
    int r = has_state(request, "deleting");

    return r > 0 ? refuse(request, 409, "operation_in_progress", "The tenant is being deleted.")
                 : r;
}

/* Nothing depends on the tombstone, so it is left to the reconciler. */
int tenants_remove(struct sql_db *db, const char *id)
{
    int r = sql_run(db,
                    "UPDATE metering SET deleted_at = $2,"
                    " deleted_name = (SELECT name FROM tenants WHERE id = $1) WHERE tenant_id = $1",
                    SQL_TEXT(id), SQL_INT(time(NULL)));

    r = r ?: sql_run(db, "DELETE FROM tenants WHERE id = $1", SQL_TEXT(id));
    return r ?: holders_dismiss(db, id);
}

static int delete_empty(struct request *request)
{
    struct sql_value id = SQL_TEXT(request->tenant_id);
    int r =
        catalog_has_row(request->db,
                        "SELECT 1 FROM tenants WHERE id = $1 AND used_volumes + used_snapshots > 0"
                        " UNION ALL SELECT 1 FROM volumes WHERE tenant_id = $1 AND state = 'lost' "
                        "AND name IS NOT NULL",
                        id);

    if (r > 0)
        return refuse(request, 409, "in_use",
                      "The tenant has volumes, deleted volumes or snapshots. Delete them first, or "
                      "suspend it and delete it with 'force'.");
    if (r == 0)
        r = catalog_has_row(request->db,
                            "SELECT 1 FROM volumes WHERE tenant_id = $1"
                            " UNION ALL SELECT 1 FROM sessions WHERE tenant_id = $1",
                            id);
    if (r > 0)
        return refuse(request, 409, "operation_in_progress",
                      "A storage node has yet to confirm that the tenant's last objects are gone. "
                      "Repeat the request later.");
    if (r == 0)
        r = tenants_remove(request->db, request->tenant_id);
    return r < 0 ? r : reply_done(request);
}

/* It takes two requests, so that no single slip destroys a customer's disks. */
static int delete_by_force(struct request *request)
{
    int r = has_state(request, "active");

    if (r > 0)
        return refuse(request, 409, "in_use",
                      "Suspend the tenant before deleting it with 'force'.");
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM tokens WHERE tenant_id = $1",
                    SQL_TEXT(request->tenant_id));
    if (r == 0)
        r = sql_run(request->db, "UPDATE tenants SET state = 'deleting' WHERE id = $1",
                    SQL_TEXT(request->tenant_id))
                ?: holders_tell(request->db, request->tenant_id);
    if (r == 0)
        r = tenants_get(request);
    request->http->status = 202;
    return r;
}

int tenants_delete(struct request *request)
{
    bool force;
    int r = read_flag(request, "force", &force);

    if (r < 0)
        return r;
    return force && *request->tenant_id ? delete_by_force(request) : delete_empty(request);
}
