#include "blockd/control/state/sessions.h"

#include <stdio.h>

#include "auth/subsystem.h"
#include "blockd/control/state/grants.h"
#include "blockd/control/state/tenants.h"
#include "blockd/control/state/workers.h"
#include "blockd/frontend/nvme/stale_writes.h"
#include "blockd/frontend/nvme_tcp/server.h"
#include "common/index.h"
#include "common/log.h"

/* An ended session stays connected this long, so that a device that is still mapped gets EREMOTEIO.
 * Without a path it gets EIO, which dm-multipath would retry. */
enum {
    LINGER_MS = 30000
};

static void prepare_for_nvme(const struct node *node, struct session *session,
                             const struct session_spec *spec)
{
    session->nvme.medium = spec->nvme_medium;
    session->nvme.access = spec->nvme_access;
    memcpy(session->nvme.host_nqn, spec->nvme_access.host_nqn, NQN_SIZE);
    if (!*session->nvme.host_nqn)
        subsystem_host_nqn(session->nvme.host_nqn, &node->key, spec->tenant_id, spec->nvme_host_id);
}

void session_free(void *session)
{
    free(((struct session *)session)->nvme.stale_guard);
    free(session);
}

static int add_to_transport(struct node *node, struct session *session)
{
    const char *subject = session->tenant->id;

    if (session_is_nvme_tcp(session)) {
        session->nvme.stale_guard = stale_guard_new();
        return session->nvme.stale_guard
                   ? nvme_tcp_session_new(node->nvme_tcp_server, &session->worker->ring, session,
                                          subject, &session->tcp)
                   : -ENOMEM;
    }
    int r = rtrs_session_new(node->transport, session->worker->poller, session, &session->paths);
    if (r == 0)
        rtrs_session_set_log_subject(session->paths, subject);
    return r;
}

static int session_add_locked(struct node *node, const char *id, const struct session_spec *spec,
                              struct session **out)
{
    struct session *session = calloc(1, sizeof(*session));

    if (!session)
        return -ENOMEM;
    snprintf(session->id, sizeof(session->id), "%s", id);
    list_init(&session->watchers);
    if (spec->nvme_host_id)
        prepare_for_nvme(node, session, spec);
    session->tenant = tenant_get_locked(node, spec->tenant_id);
    session->worker = workers_choose_locked(node);
    int r = session->tenant ? index_add(&node->sessions, session) : -ENOMEM;
    if (r == 0)
        r = add_to_transport(node, session);
    if (r < 0) {
        index_remove(&node->sessions, session);
        session_free(session);
        return r;
    }
    session->tenant_id = session->tenant->id;
    session->tenant->references++;
    load_add_session(&session->worker->load);
    *out = session;
    return 0;
}

/* The session is freed later, when the transport reports that its paths are gone. */
static void session_remove_locked(struct node *node, struct session *session)
{
    index_remove(&node->sessions, session);
    load_remove_session(&session->worker->load);
    grant_end_locked(node, session);
    uint32_t linger_ms = atomic_load(&session->has_moved) ? 0 : LINGER_MS;
    if (session->tcp)
        nvme_tcp_session_end(session->tcp, linger_ms);
    else
        rtrs_session_end(session->paths, linger_ms);
}

void session_free_if_gone_locked(struct node *node, struct session *session)
{
    if (session->paths || session->tcp || session->nbd_connections)
        return;
    tenant_release_locked(node, session->tenant);
    session_free(session);
}

void node_session_ended(void *context, void *user)
{
    struct node *node = context;
    struct session *session = user;
    NODE_LOCKED(node);

    session->paths = NULL;
    session->tcp = NULL;
    session_free_if_gone_locked(node, session);
}

static bool is_as_specified(const struct session *session, const struct session_spec *spec)
{
    return strcmp(session->tenant->id, spec->tenant_id) == 0 &&
           session_is_nvme(session) == !!spec->nvme_host_id &&
           session->nvme.medium == spec->nvme_medium &&
           nvme_access_equals(&session->nvme.access, &spec->nvme_access);
}

int session_put(struct node *node, const struct change *change, const struct session_spec *spec)
{
    AUTO(free_text) char *access = NULL;
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, change->id);

    if (session)
        return is_as_specified(session, spec) ? change_commit_locked(node, change, NULL)
                                              : change_conflict(change);
    int r = nvme_access_format(&spec->nvme_access, &access)
                ?: session_add_locked(node, change->id, spec, &session);
    if (r < 0)
        return r;
    r = change_commit_locked(
        node, change,
        "INSERT INTO sessions (id, tenant, nvme_host, nvme_access, is_nvme_tcp)"
        " VALUES ($1, $2, $3, $4, $5)",
        SQL_TEXT(change->id), SQL_TEXT(spec->tenant_id), SQL_TEXT(spec->nvme_host_id),
        SQL_TEXT(access), SQL_INT(spec->nvme_medium == NVME_OVER_TCP));
    if (r < 0)
        session_remove_locked(node, session);
    return r;
}

int session_delete(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, change->id);
    int r =
        change_require_unused_locked(node, change, "SELECT 1 FROM attachments WHERE session = $1");

    if (r == 0)
        r = change_commit_locked(node, change, "DELETE FROM sessions WHERE id = $1",
                                 SQL_TEXT(change->id));
    if (r == 0 && session)
        session_remove_locked(node, session);
    return r;
}

/* The database is written first, so that the node never acts on a credential that a crash could
 * undo. */
int session_store_credential_locked(struct node *node, struct session *session,
                                    const struct credential_state *state,
                                    struct queue_geometry geometry)
{
    int r = sql_run(
        node->db,
        "UPDATE sessions SET generation = $1, expires_at = $2, bound_generation = $3,"
        " bound_client = $4, queue_depth = $5, max_io_bytes = $6, fuses_reads = $7,"
        " tls_key_generation = $8 WHERE id = $9",
        SQL_INT(state->generation), SQL_INT(state->expires_at), SQL_INT(state->bound_generation),
        SQL_BLOB(state->bound_client, sizeof(state->bound_client)), SQL_INT(geometry.queue_depth),
        SQL_INT(geometry.max_io_bytes), SQL_INT(state->bound_fuses_reads),
        SQL_INT(state->tls_key_generation), SQL_TEXT(session->id));

    if (r == 0) {
        session->credential = *state;
        session->geometry = geometry;
    }
    return r;
}

static int load_session_locked(struct node *node, struct sql_row *row)
{
    struct session_spec spec = {sql_text(row, 1), .nvme_host_id = sql_optional_text(row, 12),
                                .nvme_medium = sql_bool(row, 14) ? NVME_OVER_TCP : NVME_OVER_RDMA};
    struct session *session = NULL;
    int r = nvme_access_parse(sql_text(row, 13), &spec.nvme_access)
                ?: session_add_locked(node, sql_text(row, 0), &spec, &session);

    if (!session)
        return r;
    struct credential_state *credential = &session->credential;
    credential->generation = sql_int(row, 2);
    credential->expires_at = sql_int(row, 3);
    credential->bound_generation = sql_int(row, 4);
    sqlite_copy_blob(row, 5, credential->bound_client, CREDENTIAL_CLIENT_BYTES);
    credential->bound_fuses_reads = sql_bool(row, 11);
    credential->tls_key_generation = sql_int(row, 15);
    session->geometry.queue_depth = sql_int(row, 6);
    session->geometry.max_io_bytes = sql_int(row, 7);

    struct quota_amounts granted = {0};
    for (int key = QUOTA_QUEUE_PAIRS; key < QUOTA_KEY_COUNT; key++)
        granted.of[key] = sql_int(row, 8 + key - QUOTA_QUEUE_PAIRS);
    granted.of[QUOTA_SESSIONS] = granted.of[QUOTA_QUEUE_PAIRS] > 0;
    session->has_open_devices = granted.of[QUOTA_SESSIONS];
    grant_restore_locked(node, session, &granted);
    return 0;
}

int sessions_load(struct node *node)
{
    NODE_LOCKED(node);
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(node->db, &row,
                      "SELECT id, tenant, generation, expires_at, bound_generation, bound_client,"
                      " queue_depth, max_io_bytes, queue_pairs, memory_regions, pinned_bytes,"
                      " fuses_reads, nvme_host, nvme_access, is_nvme_tcp, tls_key_generation"
                      " FROM sessions");

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = load_session_locked(node, row);
    return r;
}
