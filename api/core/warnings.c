#include "api/core/warnings.h"

#include "api/core/settings.h"
#include "api/http/reply.h"
#include "model/nvme_names.h"
#include "quota/nvme_wait.h"

#define RESETS "and Linux resets a controller after 30 s. "

enum column {
    NAME,
    PATHS,
    OF_VOLUME,
    OF_TENANT = OF_VOLUME + 5,
};

enum risk {
    RISK_NONE,
    RISK_IF_CONNECTED, /* with more queues than it would be given now */
    RISK_ALWAYS,
};

enum occasion {
    CHANGE,
    ATTACH_ALONE,
    ATTACH_BESIDE, /* others, whose queues fit the tenant's limits already */
};

static int assess(struct sql_row *row, enum occasion occasion)
{
    json_auto_t *paths = json_loads(sql_text(row, PATHS), 0, NULL);
    json_int_t io_bytes, most_commands;
    struct qos volume, tenant;

    if (json_unpack(json_array_get(paths, 0), "{sI sI}", "max_io_bytes", &io_bytes, "max_commands",
                    &most_commands) < 0)
        return RISK_NONE;
    int r =
        MIN(settings_resolve(row, OF_VOLUME, &volume), settings_resolve(row, OF_TENANT, &tenant));
    if (r < 0)
        return r;
    uint64_t own = nvme_commands_within_wait(&volume, io_bytes) / json_array_size(paths);
    uint64_t all = MIN(own, nvme_commands_within_wait(&tenant, io_bytes) / json_array_size(paths));
    if (all < NVME_LEAST_DEPTH)
        return RISK_ALWAYS;
    return occasion != ATTACH_ALONE && (occasion == CHANGE ? all : own) < (uint64_t)most_commands
               ? RISK_IF_CONNECTED
               : RISK_NONE;
}

static int warn(struct request *request, const char *volume, enum risk risk)
{
    return reply_warning(
        request, "nvme_wait",
        json_sprintf(
            risk == RISK_ALWAYS
                ? "The limits on the volume '%s' are so low that even with the least queues "
                  "an NVMe command can wait for more than %d s, " RESETS
                  "Raise them, or use another protocol."
                : "The volume '%s' is attached over NVMe. If its host connected under higher "
                  "limits, a command can now wait for more than %d s, " RESETS
                  "Unmap the session's volumes and map them again to get queues that fit.",
            volume, NVME_WAIT_SECONDS));
}

static int check(struct request *request, const char *id, enum occasion occasion)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    char worst_name[NAME_MAX_BYTES + 1] = "";
    int worst = RISK_NONE;
    int r = sql_query(
        request->db, &row,
        "SELECT v.name, n.nvme," VOLUME_SETTINGS "," TENANT_SETTINGS
        "FROM (SELECT id AS volume_id FROM volumes WHERE id = $1 OR policy_id = $1"
        "  UNION SELECT volume_id FROM attachments WHERE session_id IN (SELECT id FROM sessions"
        "   WHERE tenant_id IN (SELECT id FROM tenants WHERE id = $1 OR policy_id = $1))) AS "
        "changed"
        " JOIN volumes v ON v.id = changed.volume_id JOIN tenants t ON t.id = v.tenant_id"
        " JOIN nodes n ON n.id = v.node_id WHERE EXISTS (SELECT 1 FROM attachments a"
        "  WHERE a.volume_id = v.id AND a.protocol = '" NVME_PROTOCOL_NAME "')",
        SQL_TEXT(id));

    while (r >= 0 && worst < RISK_ALWAYS && (r = sql_next(row)) > 0) {
        r = assess(row, occasion);
        if (r > worst)
            sql_copy_text(row, NAME, worst_name, sizeof(worst_name));
        worst = MAX(worst, r);
    }
    return r < 0 || worst == RISK_NONE ? MIN(r, 0) : warn(request, worst_name, worst);
}

int nvme_wait_check_attach(struct request *request, const char *volume_id, bool is_dedicated)
{
    return check(request, volume_id, is_dedicated ? ATTACH_ALONE : ATTACH_BESIDE);
}

int nvme_wait_check_change(struct request *request, const char *id)
{
    return check(request, id, CHANGE);
}
