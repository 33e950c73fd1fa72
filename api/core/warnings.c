#include "api/core/warnings.h"

#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "quota/nvme_wait.h"

int warn_of_unreached_node(struct op *op, const char *id)
{
    json_auto_t *nodes = NULL;
    int r = op->is_cluster ? outbox_list_nodes_of(op->db, id, false, &nodes) : 0;

    if (r < 0 || !json_array_size(nodes))
        return r;
    return op_warn(
        op, "node_unreachable",
        json_sprintf("The node %s does not answer, and goes by the old settings until it does.",
                     json_string_value(json_array_get(nodes, 0))));
}

int warn_of_shared_session(struct op *op, const char *id)
{
    AUTO(records_done) struct records volumes = {0};
    struct volume volume;
    int r = volumes_select_sharing_sessions(op->db, id, &volumes);

    while (r >= 0 && (r = records_next(&volumes, &volume)) > 0) {
        const struct qos qos = volume_qos(&volume);

        if (qos_has_limit(&qos))
            return op_warn(
                op, "shared_session",
                json_sprintf("The volume '%s' has a limit and shares a session. While it is "
                             "throttled, it can take all the session's request slots and slow the "
                             "tenant's other volumes on that host. Attach it anew, as 'dedicated', "
                             "to avoid that.",
                             volume.name));
    }
    return r;
}

enum risk {
    RISK_NONE,
    RISK_IF_CONNECTED, /* with more queues than the host would be given now */
    RISK_ALWAYS,
};

static enum risk assess(const struct volume *volume, const struct tenant *tenant,
                        const struct storage_node *node, enum protocol protocol,
                        enum nvme_occasion occasion)
{
    json_auto_t *paths = node_listeners(node, protocol);
    const struct qos of_volume = volume_qos(volume), of_tenant = tenant_qos(tenant);
    json_int_t io_bytes, most_commands;

    if (json_unpack(json_array_get(paths, 0), "{sI sI}", "max_io_bytes", &io_bytes, "max_commands",
                    &most_commands) < 0)
        return RISK_NONE;
    uint64_t own = nvme_commands_within_wait(&of_volume, io_bytes) / json_array_size(paths);
    uint64_t all =
        MIN(own, nvme_commands_within_wait(&of_tenant, io_bytes) / json_array_size(paths));
    if (all < NVME_LEAST_DEPTH)
        return RISK_ALWAYS;
    if (occasion == NVME_ATTACHED_ALONE)
        return RISK_NONE;
    return (occasion == NVME_LIMITS_CHANGED ? all : own) < (uint64_t)most_commands
               ? RISK_IF_CONNECTED
               : RISK_NONE;
}

#define RESETS "and Linux resets a controller after 30 s. "

static int warn_of_risk(struct op *op, const char *volume, enum risk risk)
{
    return op_warn(
        op, "nvme_wait",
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

struct worst_case {
    enum risk risk;
    char volume[NAME_SIZE];
};

static int assess_all(struct op *op, const char *id, enum protocol protocol,
                      enum nvme_occasion occasion, struct worst_case *worst)
{
    AUTO(records_done) struct records volumes = {0};
    struct storage_node node = {0};
    struct tenant tenant = {0};
    struct volume volume;
    int r = volumes_select_attached(op->db, id, protocol, &volumes);

    while (r >= 0 && worst->risk < RISK_ALWAYS && (r = records_next(&volumes, &volume)) > 0) {
        if (!text_equals(tenant.id, volume.tenant_id))
            r = tenants_load(op->db, volume.tenant_id, &tenant);
        if (r >= 0 && !text_equals(node.id, volume.node_id))
            r = nodes_load(op->db, volume.node_id, &node);
        enum risk risk = r < 0 ? RISK_NONE : assess(&volume, &tenant, &node, protocol, occasion);
        if (risk > worst->risk)
            TEXT_SET(worst->volume, volume.name);
        worst->risk = MAX(worst->risk, risk);
    }
    return MIN(r, 0);
}

int warn_of_nvme_wait(struct op *op, const char *id, enum nvme_occasion occasion)
{
    struct worst_case worst = {RISK_NONE};
    int r = 0;

    for (enum protocol each = 0; r == 0 && each < PROTOCOL_COUNT; each++) {
        if (protocol_has(each, PROTOCOL_IS_NVME))
            r = assess_all(op, id, each, occasion, &worst);
    }
    return r < 0 || worst.risk == RISK_NONE ? r : warn_of_risk(op, worst.volume, worst.risk);
}
