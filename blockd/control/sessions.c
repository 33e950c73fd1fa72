/* Creating and ending sessions. */
#include <stdio.h>

#include "blockd/control/grants.h"
#include "common/index.h"
#include "common/log.h"

/* An ended session stays connected this long, so that a device that is still mapped gets EREMOTEIO.
 * Without a path it gets EIO, which dm-multipath would retry. */
enum {
    LINGER_MS = 30000
};

static struct worker *least_loaded_worker(struct node *node)
{
    struct worker *best = node->workers;

    for (size_t i = 1; i < node->worker_count; i++) {
        if (node->workers[i].session_count < best->session_count)
            best = &node->workers[i];
    }
    return best;
}

static int session_add(struct node *node, const char *id, const char *tenant_id,
                       struct session **out)
{
    struct session *session = calloc(1, sizeof(*session));

    if (!session)
        return -ENOMEM;
    snprintf(session->id, sizeof(session->id), "%s", id);
    session->tenant = tenant_get(node, tenant_id);
    session->worker = least_loaded_worker(node);
    int r = session->tenant ? index_add(&node->sessions, session) : -ENOMEM;
    if (r == 0)
        r = rtrs_session_new(node->transport, session->worker->poller, session, &session->paths);
    if (r < 0) {
        index_remove(&node->sessions, session);
        free(session);
        return r;
    }
    session->tenant->references++;
    session->worker->session_count++;
    *out = session;
    return 0;
}

/* The transport has the session freed once its paths are gone. */
static void session_remove(struct node *node, struct session *session)
{
    index_remove(&node->sessions, session);
    session->worker->session_count--;
    grant_end(node, session);
    rtrs_session_end(session->paths, LINGER_MS);
}

void session_free_if_gone(struct node *node, struct session *session)
{
    if (session->paths || session->nbd_connections)
        return;
    tenant_release(node, session->tenant);
    free(session);
}

void node_session_ended(void *context, void *user)
{
    struct node *node = context;
    struct session *session = user;
    NODE_LOCKED(node);

    session->paths = NULL;
    session_free_if_gone(node, session);
}

int session_put(struct node *node, const struct change *change, const char *tenant_id)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, change->id);

    if (session && strcmp(session->tenant->id, tenant_id) != 0)
        return change_conflict(change);
    if (session)
        return change_commit(node, change, NULL);

    int r = session_add(node, change->id, tenant_id, &session);
    if (r < 0)
        return r;
    r = change_commit(node, change, "INSERT INTO sessions (id, tenant) VALUES ($1, $2)",
                      SQL_TEXT(change->id), SQL_TEXT(tenant_id));
    if (r < 0)
        session_remove(node, session);
    return r;
}

int session_delete(struct node *node, const struct change *change)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, change->id);
    int r = change_require_unused(node, change, "SELECT 1 FROM attachments WHERE session = $1");

    if (r == 0)
        r = change_commit(node, change, "DELETE FROM sessions WHERE id = $1", SQL_TEXT(change->id));
    if (r == 0 && session)
        session_remove(node, session);
    return r;
}

static int load_session(struct node *node, sqlite3_stmt *row)
{
    struct session *session;
    int r = session_add(node, sql_text(row, 0), sql_text(row, 1), &session);

    if (r < 0)
        return r;
    struct credential_state *credential = &session->credential;
    credential->generation = sqlite3_column_int64(row, 2);
    credential->expires_at = sqlite3_column_int64(row, 3);
    credential->bound_generation = sqlite3_column_int64(row, 4);
    if (sqlite3_column_bytes(row, 5) == CREDENTIAL_CLIENT_BYTES)
        memcpy(credential->bound_client, sqlite3_column_blob(row, 5), CREDENTIAL_CLIENT_BYTES);
    credential->bound_fuses_reads = sqlite3_column_int(row, 11);
    session->geometry.queue_depth = sqlite3_column_int64(row, 6);
    session->geometry.max_io_bytes = sqlite3_column_int64(row, 7);

    struct quota_amounts granted = {0};
    for (int key = QUOTA_QUEUE_PAIRS; key < QUOTA_KEY_COUNT; key++)
        granted.of[key] = sqlite3_column_int64(row, 8 + key - QUOTA_QUEUE_PAIRS);
    granted.of[QUOTA_SESSIONS] = granted.of[QUOTA_QUEUE_PAIRS] > 0;
    session->has_open_devices = granted.of[QUOTA_SESSIONS];
    grant_restore(node, session, &granted);
    return 0;
}

int sessions_load(struct node *node)
{
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_query(node->db, &row,
                      "SELECT id, tenant, generation, expires_at, bound_generation, bound_client,"
                      " queue_depth, max_io_bytes, queue_pairs, memory_regions, pinned_bytes,"
                      " fuses_reads FROM sessions");

    while (r >= 0 && (r = sql_next(row)) > 0)
        r = load_session(node, row);
    return r;
}
