#include "blockd/control/state/grants.h"

#include <string.h>

#include "blockd/control/state/tenants.h"

static const struct quota_amounts nothing;
const struct quota_amounts nbd_session_grant = {.of[QUOTA_SESSIONS] = 1};

void grant_restore_locked(struct node *node, struct session *session,
                          const struct quota_amounts *granted)
{
    ledger_regrant(&session->tenant->ledger, &session->granted, granted);
    ledger_regrant(node_ledger_of(node, session), &session->granted, granted);
    session->granted = *granted;
}

int grant_set_locked(struct node *node, struct session *session,
                     const struct quota_amounts *granted)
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
        grant_restore_locked(node, session, granted);
    return r;
}

static void record_use_locked(struct session *session, const struct quota_amounts *used)
{
    ledger_record_use(&session->tenant->ledger, &session->used, used);
    session->used = *used;
}

static void release_if_unneeded_locked(struct node *node, struct session *session)
{
    bool is_connected = session_is_nvme_tcp(session) ? session->used.of[QUOTA_QUEUE_PAIRS]
                                                     : rtrs_session_live_paths(session->paths);

    if (!is_connected && (session->has_ended || !atomic_load(&session->has_open_devices)))
        grant_set_locked(node, session, &nothing);
}

void grant_record_use_locked(struct node *node, struct session *session,
                             const struct quota_amounts *used)
{
    record_use_locked(session, used);
    release_if_unneeded_locked(node, session);
}

void grant_end_locked(struct node *node, struct session *session)
{
    session->has_ended = true;
    release_if_unneeded_locked(node, session);
    if (session->nbd_connections)
        record_use_locked(session, &nothing);
}

void grant_nbd_joined_locked(struct node *node, struct session *session)
{
    if (session->nbd_connections++)
        return;
    grant_restore_locked(node, session, &nbd_session_grant);
    record_use_locked(session, &nbd_session_grant);
}

void grant_nbd_left_locked(struct node *node, struct session *session)
{
    if (--session->nbd_connections)
        return;
    grant_restore_locked(node, session, &nothing);
    record_use_locked(session, &nothing);
}
