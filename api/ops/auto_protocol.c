#include "api/ops/auto_protocol.h"

#include "api/catalog/hosts.h"
#include "api/catalog/nodes.h"
#include "api/protocols/fit.h"

static int load_profile(struct op *op, const struct host *host, const char *tenant_id,
                        struct host_profile *profile)
{
    char access[NVME_ACCESS_TEXT_SIZE] = "";

    if (!*host->abilities)
        return refuse(op, "abilities_unknown",
                      "The host '%s' has not reported which protocols it can use. Run berth-agent "
                      "or the CSI node plugin on it, or name a protocol instead of 'auto'.",
                      host->name);
    int r = hosts_load_nvme_access(op->db, host->id, tenant_id, access);
    profile->is_admitted_by_address = *access;
    profile->address = host->reported_from;
    return r ?: abilities_parse(host->abilities, &profile->abilities);
}

/* Returns a bit for each protocol with which the host can use the node. */
static int find_usable(const struct host_profile *profile, const struct storage_node *node)
{
    int usable = 0;

    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++) {
        int obstacle = fit_find_obstacle(profile, node, each);

        if (obstacle < 0)
            return obstacle;
        usable |= (obstacle == OBSTACLE_NONE) << each;
    }
    return usable;
}

/* The protocols are numbered from the best. */
static enum protocol best_of(int protocols)
{
    return __builtin_ctz(protocols);
}

/* Returns those of the protocols with which the host could follow the volume to another node. It
 * looks no further once the best is among them. */
static int find_lasting(struct op *op, const struct host_profile *profile,
                        const struct volume *volume, int protocols)
{
    AUTO(records_done) struct records others = {0};
    struct storage_node other;
    int lasting = 0, r = nodes_select_sharing_pool(op->db, volume->node_id, volume->pool, &others);

    while (r >= 0 && !(lasting & 1 << best_of(protocols)) &&
           (r = records_next(&others, &other)) > 0) {
        r = find_usable(profile, &other);
        lasting |= MAX(r, 0) & protocols;
    }
    return r < 0 ? r : lasting;
}

/* The host's name is left out, so that the longest obstacles fit. */
static int refuse_without_match(struct op *op, const struct host_profile *profile,
                                const struct storage_node *node)
{
    struct error causes = {""};

    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++) {
        int obstacle = fit_find_obstacle(profile, node, each);

        if (obstacle < 0)
            return obstacle;
        error_format(&causes, "%s %s: %s.", causes.text, protocol_names[each],
                     obstacle_text(obstacle));
    }
    return refuse(op, "no_common_protocol",
                  "The host and the volume's storage node have no protocol in common.%s",
                  causes.text);
}

int protocol_choose(struct op *op, const struct host *host, const struct volume *volume,
                    enum protocol *protocol)
{
    struct host_profile profile;
    struct storage_node node;
    int r = load_profile(op, host, volume->tenant_id, &profile)
                ?: nodes_load(op->db, volume->node_id, &node);

    if (r != 0)
        return r;
    int usable = find_usable(&profile, &node);
    if (usable <= 0)
        return usable ?: refuse_without_match(op, &profile, &node);
    int lasting = find_lasting(op, &profile, volume, usable);
    if (lasting < 0)
        return lasting;
    *protocol = best_of(lasting ?: usable);
    return 0;
}
