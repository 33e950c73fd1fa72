#include "blockd/control/admit/resource_grants.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "blockd/control/state/grants.h"
#include "blockd/control/state/tenants.h"
#include "quota/last_quarter.h"

#define RECONNECT_PAUSE_NS (30 * (int64_t)NS_PER_SECOND)

static struct quota_amounts amounts_of(const struct rtrs_resources *resources, uint64_t times)
{
    return (struct quota_amounts){.of = {
                                      [QUOTA_SESSIONS] = resources->paths > 0,
                                      [QUOTA_QUEUE_PAIRS] = times * resources->queue_pairs,
                                      [QUOTA_MEMORY_REGIONS] = times * resources->memory_regions,
                                      [QUOTA_PINNED_BYTES] = times * resources->pinned_bytes,
                                  }};
}

void grants_init(struct node *node)
{
    struct rtrs_resources capacity = rtrs_server_capacity(node->transport);

    /* Each path has a descriptor and the same number of regions, so one bound serves for both. */
    capacity.memory_regions =
        MIN(capacity.memory_regions, node->holdings.rdma_paths * RTRS_REGIONS_PER_PATH);
    node->ledger.limits = amounts_of(&capacity, 1);
    node->ledger.limits.of[QUOTA_SESSIONS] = QUOTA_UNLIMITED;
    ledger_init(&node->tcp_ledger);
    node->tcp_ledger.limits.of[QUOTA_QUEUE_PAIRS] = node->holdings.tcp_connections;
    node->tcp_ledger.limits.of[QUOTA_PINNED_BYTES] = node->holdings.tcp_buffer_bytes;
}

struct quota_amounts grant_for_all_paths(const struct node *node,
                                         const struct rtrs_resources *each_path)
{
    return amounts_of(each_path, node->advertised[FABRIC_RNBD].count);
}

struct quota_amounts grant_for_path_locked(const struct node *node, const struct session *session,
                                           const struct rtrs_peer *peer, bool is_new_client)
{
    const struct quota_amounts needs = amounts_of(&peer->needs, 1);
    const struct quota_amounts keeps = amounts_of(&peer->keeps, 1);
    struct quota_amounts wanted = is_new_client || !session->granted.of[QUOTA_SESSIONS]
                                      ? grant_for_all_paths(node, &peer->needs)
                                      : session->granted;

    for (enum quota_key key = QUOTA_SESSIONS + 1; key < QUOTA_KEY_COUNT; key++)
        wanted.of[key] = MAX(wanted.of[key], needs.of[key] + keeps.of[key]);
    return wanted;
}

struct quota_amounts grant_covering_locked(const struct session *session,
                                           const struct rtrs_resources *resources)
{
    struct quota_amounts wanted = amounts_of(resources, 1);

    for (enum quota_key key = QUOTA_SESSIONS; key < QUOTA_KEY_COUNT; key++)
        wanted.of[key] = MAX(wanted.of[key], session->granted.of[key]);
    return wanted;
}

/* The node's ledger, with limits that leave room for other tenants. The operator can give a tenant
 * more, with a quota. */
static struct ledger node_ledger_for(struct node *node, const struct session *session)
{
    const struct ledger *own = &session->tenant->ledger;
    struct ledger ledger = *node_ledger_of(node, session);

    for (enum quota_key key = QUOTA_SESSIONS + 1; key < QUOTA_KEY_COUNT; key++) {
        uint64_t granted = ledger.granted.of[key], of_tenant = own->granted.of[key];

        if (own->limits.of[key] == QUOTA_UNLIMITED && of_tenant > session->granted.of[key])
            ledger.limits.of[key] =
                granted + fair_amount_left(ledger.limits.of[key], granted, of_tenant);
    }
    return ledger;
}

bool grant_fits_locked(struct node *node, const struct session *session,
                       const struct quota_amounts *wanted)
{
    const struct ledger shared = node_ledger_for(node, session);
    struct quota_shortfall ignored;

    return ledger_admits(&session->tenant->ledger, &session->granted, wanted, &ignored) &&
           ledger_admits(&shared, &session->granted, wanted, &ignored);
}

static const char *remedy_for(const struct session *session, enum quota_key key)
{
    if (session_is_nvme_tcp(session))
        return key == QUOTA_QUEUE_PAIRS
                   ? "; raise --nvme-tcp-connections or the limit on descriptors"
                   : "; lower --nvme-queues";
    return key == QUOTA_PINNED_BYTES ? "; raise the memlock limit" : "";
}

int grant_check_locked(struct node *node, struct session *session,
                       const struct quota_amounts *wanted, struct error *error)
{
    const struct ledger shared = node_ledger_for(node, session);
    struct tenant *tenant = session->tenant;
    struct quota_shortfall shortfall;

    if (!ledger_admits(&tenant->ledger, &session->granted, wanted, &shortfall)) {
        tenant->refusals++;
        tenant->last_refusal.shortfall = shortfall;
        tenant->last_refusal.at = time(NULL);
        tenant->last_refusal.at_ms = monotonic_ms();
        memcpy(tenant->last_refusal.session_id, session->id, ID_SIZE);
        return error_set(error, -EDQUOT, "quota '%s' has %" PRIu64 " left, and this needs %" PRIu64,
                         quota_key_name(shortfall.key), shortfall.left, shortfall.needed);
    }
    if (ledger_admits(&shared, &session->granted, wanted, &shortfall))
        return 0;
    if (ledger_admits(node_ledger_of(node, session), &session->granted, wanted, &shortfall))
        return error_set(
            error, -ENOMEM,
            "the node keeps its last %s for tenants that have less; to give this tenant "
            "more, set that quota",
            quota_key_name(shortfall.key));
    return error_set(error, -ENOMEM,
                     "the node has %" PRIu64 " %s left, and this needs %" PRIu64 "%s",
                     shortfall.left, quota_key_name(shortfall.key), shortfall.needed,
                     remedy_for(session, shortfall.key));
}

void node_paths_changed(void *context, void *user, const struct rtrs_resources *held)
{
    const struct quota_amounts used = amounts_of(held, 1);
    struct node *node = context;
    NODE_LOCKED(node);

    grant_record_use_locked(node, user, &used);
}

int grant_check_nbd_locked(struct node *node, struct session *session)
{
    struct error ignored;

    return grant_check_locked(node, session, &nbd_session_grant, &ignored);
}

unsigned granted_paths_locked(const struct session *session)
{
    if (session_is_nvme_tcp(session))
        return session->granted.of[QUOTA_QUEUE_PAIRS];
    return session->granted.of[QUOTA_MEMORY_REGIONS] / RTRS_REGIONS_PER_PATH;
}

static bool take_from(struct bucket *bucket, int64_t cost_ns)
{
    int64_t now_ns = monotonic_ns();

    if (!bucket_is_open(bucket, now_ns))
        return false;
    bucket_charge_ns(bucket, cost_ns, now_ns);
    return true;
}

/* Connects are limited in rate, because for each path the transport's thread has to create queues
 * and register memory. Reconnects at the kernel's own pace do not count against the tenant's rate,
 * so that all of a large tenant's sessions can come back at once. */
bool session_take_connect_locked(struct node *node, struct session *session, bool is_known)
{
    RELAXED_STORE(&session->reconnects.depth_ns, RECONNECT_PAUSE_NS);
    if (is_known &&
        take_from(&session->reconnects, RECONNECT_PAUSE_NS / MAX(granted_paths_locked(session), 1)))
        return true;
    return take_from(&session->tenant->connects,
                     NS_PER_SECOND / node->options->connects_per_second);
}
