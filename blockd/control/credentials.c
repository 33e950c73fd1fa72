/* Issuing credentials, and admitting the clients that show them. */
#include <assert.h>
#include <inttypes.h>

#include "blockd/control/node.h"
#include "common/index.h"
#include "common/log.h"

static_assert(sizeof(struct rtrs_client_id) == CREDENTIAL_CLIENT_BYTES, "credentials bind to it");

/* Memory follows the disk, so that nothing is promised that a crash could take back. */
static int store(struct node *node, struct session *session, const struct credential_state *state,
                 struct rtrs_geometry geometry)
{
    int r = sql_run(
        node->db,
        "UPDATE sessions SET generation = $1, expires_at = $2, bound_generation = $3,"
        " bound_client = $4, queue_depth = $5, max_io_bytes = $6 WHERE id = $7",
        SQL_INT(state->generation), SQL_INT(state->expires_at), SQL_INT(state->bound_generation),
        SQL_BLOB(state->bound_client, sizeof(state->bound_client)), SQL_INT(geometry.queue_depth),
        SQL_INT(geometry.max_io_bytes), SQL_TEXT(session->id));

    if (r == 0) {
        session->credential = *state;
        session->geometry = geometry;
    }
    return r;
}

static int issue_if_due(struct node *node, struct session *session,
                        const struct credential_request *request, struct problem *problem)
{
    struct credential_state state = session->credential;
    bool replacing = request->replaces && request->replaces == state.generation;
    int64_t now = time(NULL);

    if (request->replaces > state.generation)
        return problem_set(problem, 409, "unknown_generation",
                           "The session's newest credential has generation %" PRIu64 ".",
                           state.generation);
    if (replacing && !request->force && rtrs_session_live_paths(session->paths))
        return problem_set(problem, 409, "session_live", "The session has connected paths.");
    if (!replacing && !credential_needs_renewal(&state, now))
        return 0;
    credential_issue(&state, now + node->options->credential_seconds);
    return store(node, session, &state, session->geometry);
}

int session_issue_credential(struct node *node, const char *session_id,
                             const struct credential_request *request,
                             struct issued_credential *issued, struct problem *problem)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, session_id);

    if (!session)
        return problem_set(problem, 404, "not_found", "There is no such session.");
    int r = issue_if_due(node, session, request, problem);
    if (r < 0)
        return r;

    struct credential_claim claim = {.generation = session->credential.generation};
    memcpy(claim.session_id, session->id, sizeof(claim.session_id));
    credential_name(issued->name, &node->key, &claim);
    issued->state = session->credential;
    issued->live_paths = rtrs_session_live_paths(session->paths);
    return 0;
}

struct geometry_search {
    const struct rtrs_client_id *client;
    struct rtrs_geometry *geometry;
};

static void match_client(const void *entry, VISIT visit, void *argument)
{
    const struct session *session = *(struct session *const *)entry;
    const struct geometry_search *search = argument;

    if ((visit == postorder || visit == leaf) && session->credential.bound_generation &&
        memcmp(session->credential.bound_client, search->client, CREDENTIAL_CLIENT_BYTES) == 0)
        *search->geometry = session->geometry;
}

/* A mapped client cannot follow a change of --queue-depth or --max-io-size, so it keeps its own. */
void node_choose_geometry(void *context, const struct rtrs_client_id *client,
                          struct rtrs_geometry *geometry)
{
    struct node *node = context;
    NODE_LOCKED(node);

    twalk_r(node->sessions, match_client, &(struct geometry_search){client, geometry});
}

static int redeem(struct node *node, const struct credential_claim *claim,
                  const struct rtrs_peer *peer, struct rtrs_session **paths)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, claim->session_id);

    if (!session)
        return -EKEYREVOKED;
    struct credential_state state = session->credential;
    int r = credential_redeem(&state, claim->generation, peer->client.bytes, time(NULL));
    if (r > 0)
        r = store(node, session, &state, peer->geometry);
    if (r == 0)
        *paths = session->paths;
    return r;
}

static const char *refusal_reason(int status)
{
    switch (status) {
    case -EKEYEXPIRED:
        return "its credential has expired";
    case -EKEYREVOKED:
        return "its credential has been revoked or replaced";
    case -EKEYREJECTED:
        return "another client has used its credential already";
    default:
        return "the use of its credential could not be stored";
    }
}

/* No part of a name is logged unless it has proved genuine, and the proof never is. */
int node_admit(void *context, const struct rtrs_peer *peer, struct rtrs_session **paths)
{
    struct node *node = context;
    struct credential_claim claim;
    int r = credential_verify(&node->key, peer->name, &claim);

    if (r < 0) {
        if (log_limit_allows(&node->refusals))
            log_warning("refused a path from %s: its credential is wrong", peer->address);
        return r;
    }
    r = redeem(node, &claim, peer, paths);
    if (r < 0 && log_limit_allows(&node->refusals))
        log_warning("refused a path from %s to session %s: %s", peer->address, claim.session_id,
                    refusal_reason(r));
    else if (r == 0)
        log_info("admitted a path from %s to session %s", peer->address, claim.session_id);
    return r;
}
