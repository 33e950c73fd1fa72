#include "blockd/control/admit/resource_grants.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const struct quota_amounts nothing, one_session = {.of[QUOTA_SESSIONS] = 1};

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
    const struct rtrs_resources capacity = rtrs_server_capacity(node->transport);

    node->ledger.limits = amounts_of(&capacity, 1);
    node->ledger.limits.of[QUOTA_SESSIONS] = QUOTA_UNLIMITED;
}

struct quota_amounts grant_for_all_paths(const struct node *node,
                                         const struct rtrs_resources *each_path)
{
    return amounts_of(each_path, node->advertised[FABRIC_RNBD].count);
}

struct quota_amounts grant_for_path(const struct node *node, const struct session *session,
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

struct quota_amounts grant_covering(const struct session *session,
                                    const struct rtrs_resources *resources)
{
    struct quota_amounts wanted = amounts_of(resources, 1);

    for (enum quota_key key = QUOTA_SESSIONS; key < QUOTA_KEY_COUNT; key++)
        wanted.of[key] = MAX(wanted.of[key], session->granted.of[key]);
    return wanted;
}

bool grant_fits(const struct node *node, const struct session *session,
                const struct quota_amounts *wanted)
{
    struct quota_shortfall ignored;

    return ledger_admits(&session->tenant->ledger, &session->granted, wanted, &ignored) &&
           ledger_admits(&node->ledger, &session->granted, wanted, &ignored);
}

int grant_check(struct node *node, struct session *session, const struct quota_amounts *wanted,
                struct error *error)
{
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
    if (ledger_admits(&node->ledger, &session->granted, wanted, &shortfall))
        return 0;
    return error_set(error, -ENOMEM,
                     "the node has %" PRIu64 " %s left, and this needs %" PRIu64 "%s",
                     shortfall.left, quota_key_name(shortfall.key), shortfall.needed,
                     shortfall.key == QUOTA_PINNED_BYTES ? "; raise the memlock limit" : "");
}

void grant_restore(struct node *node, struct session *session, const struct quota_amounts *granted)
{
    ledger_regrant(&session->tenant->ledger, &session->granted, granted);
    ledger_regrant(&node->ledger, &session->granted, granted);
    session->granted = *granted;
}

int grant_set(struct node *node, struct session *session, const struct quota_amounts *granted)
{
    const uint64_t *of = granted->of;
    int r = 0;

    if (memcmp(granted, &session->granted, sizeof(*granted)) == 0)
        return 0;
    if (!session->has_ended)
        r = sql_run(node->db,
                    "UPDATE sessions SET queue_pairs = $2, memory_regions = $3, pinned_bytes = $4"
                    " WHERE id = $1",
                    SQL_TEXT(session->id), SQL_INT(of[QUOTA_QUEUE_PAIRS]),
                    SQL_INT(of[QUOTA_MEMORY_REGIONS]), SQL_INT(of[QUOTA_PINNED_BYTES]));
    if (r == 0)
        grant_restore(node, session, granted);
    return r;
}

static void record_use(struct session *session, const struct quota_amounts *used)
{
    ledger_record_use(&session->tenant->ledger, &session->used, used);
    session->used = *used;
}

static void release_if_unneeded(struct node *node, struct session *session)
{
    if (!rtrs_session_live_paths(session->paths) &&
        (session->has_ended || !atomic_load(&session->has_open_devices)))
        grant_set(node, session, &nothing);
}

void node_paths_changed(void *context, void *user, const struct rtrs_resources *held)
{
    const struct quota_amounts used = amounts_of(held, 1);
    struct node *node = context;
    NODE_LOCKED(node);

    record_use(user, &used);
    release_if_unneeded(node, user);
}

void grant_end(struct node *node, struct session *session)
{
    session->has_ended = true;
    release_if_unneeded(node, session);
    if (session->nbd_connections)
        record_use(session, &nothing);
}

int grant_check_nbd(struct node *node, struct session *session)
{
    struct error ignored;

    return grant_check(node, session, &one_session, &ignored);
}

void grant_nbd_joined(struct node *node, struct session *session)
{
    if (session->nbd_connections++)
        return;
    grant_restore(node, session, &one_session);
    record_use(session, &one_session);
}

void grant_nbd_left(struct node *node, struct session *session)
{
    if (--session->nbd_connections)
        return;
    grant_restore(node, session, &nothing);
    record_use(session, &nothing);
}
