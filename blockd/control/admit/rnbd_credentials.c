#include "blockd/control/admit/rnbd_credentials.h"

#include <assert.h>

#include "blockd/control/admit/resource_grants.h"
#include "blockd/control/state/grants.h"
#include "blockd/control/state/sessions.h"
#include "common/index.h"
#include "common/log_limit.h"

#define UNKNOWN_CLIENTS "unknown RNBD clients"

static_assert(sizeof(struct rtrs_client_id) == CREDENTIAL_CLIENT_BYTES, "credentials bind to it");

static int issue_if_due_locked(struct node *node, struct session *session,
                               const struct credential_request *request, struct problem *problem)
{
    struct credential_state state = session->credential;
    bool replacing = request->replaces && request->replaces == state.generation;
    int64_t now = time(NULL);

    if (replacing && !request->force && rtrs_session_live_paths(session->paths))
        return problem_set(problem, 409, "session_live", "The session has connected paths.");
    if (!replacing && !credential_needs_renewal(&state, now))
        return 0;
    credential_issue(&state, now + node->options->credential_seconds);
    return session_store_credential_locked(node, session, &state, session->geometry);
}

/* Tells in advance whether the map would exceed the tenant's quotas. It does not report that the
 * node's own resources fall short, since a tenant must not learn of those. */
static int check_quotas_locked(struct node *node, struct session *session, uint32_t connections,
                               struct problem *problem)
{
    struct rtrs_resources each = rtrs_path_resources(&node->options->geometry, connections);
    struct quota_amounts wanted = grant_for_all_paths(node, &each);
    struct error error;

    if (!connections || session->granted.of[QUOTA_SESSIONS] ||
        grant_check_locked(node, session, &wanted, &error) != -EDQUOT)
        return 0;
    return problem_set(problem, 409, "quota_exceeded", "The tenant's %s.", error.text);
}

static int issue_credential_locked(struct node *node, struct session *session,
                                   const struct credential_request *request, json_t **reply,
                                   struct problem *problem)
{
    const struct credential_state *state = &session->credential;
    char name[CREDENTIAL_NAME_SIZE];
    int r = check_quotas_locked(node, session, request->connections, problem);

    if (r == 0)
        r = issue_if_due_locked(node, session, request, problem);
    if (r < 0)
        return r;

    /* The kernel joins a device to an existing session by the session's whole name, so a spent
     * credential's name must not change. */
    bool fuses_reads = credential_is_spent(state) ? state->bound_fuses_reads : request->fuses_reads;
    struct credential_claim claim = {.generation = state->generation, .fuses_reads = fuses_reads};
    memcpy(claim.session_id, session->id, sizeof(claim.session_id));
    credential_name(name, &node->key, &claim);
    *reply =
        json_pack("{sI ss sb sI si}", "generation", (json_int_t)state->generation, "name", name,
                  "spent", credential_is_spent(state), "expires_at", (json_int_t)state->expires_at,
                  "live_paths", (int)rtrs_session_live_paths(session->paths));
    return *reply ? 0 : -ENOMEM;
}

const struct session_protocol rnbd_session_protocol = {
    .issue_credential_locked = issue_credential_locked,
};

struct client_search {
    const struct rtrs_client_id *client;
    struct session *found;
};

static void match_client(const void *entry, VISIT visit, void *argument)
{
    struct session *session = *(struct session *const *)entry;
    struct client_search *search = argument;

    if ((visit == postorder || visit == leaf) && session->credential.bound_generation &&
        !session_is_nvme(session) &&
        memcmp(session->credential.bound_client, search->client, CREDENTIAL_CLIENT_BYTES) == 0)
        search->found = session;
}

/* A mapped client cannot follow a change of --queue-depth or --max-io-size, so it keeps the
 * geometry that it has. Only its paths beyond its grant count as unauthenticated. */
unsigned node_recognise(void *context, const struct rtrs_client_id *client, uint32_t connections,
                        struct rtrs_geometry *geometry)
{
    struct client_search search = {.client = client};
    struct node *node = context;
    NODE_LOCKED(node);

    twalk_r(node->sessions, match_client, &search);
    if (!search.found)
        return 0;
    *geometry = (struct rtrs_geometry){search.found->geometry.queue_depth,
                                       search.found->geometry.max_io_bytes};
    return MIN(granted_paths_locked(search.found),
               search.found->granted.of[QUOTA_QUEUE_PAIRS] / connections);
}

/* A refusal for a quota leaves the credential unspent. */
static int redeem(struct node *node, const struct credential_claim *claim,
                  const struct rtrs_peer *peer, struct rtrs_session **paths,
                  struct error *shortfall)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, claim->session_id);

    if (!session || session_is_nvme(session))
        return -EKEYREVOKED;
    struct credential_state state = session->credential;
    int is_new = credential_redeem(&state, claim->generation, peer->client.bytes, time(NULL));
    if (is_new < 0)
        return is_new;
    if (!session_take_connect_locked(node, session, peer->is_known))
        return -EINPROGRESS;
    if (is_new)
        state.bound_fuses_reads = claim->fuses_reads;

    const struct queue_geometry geometry = {peer->geometry.queue_depth,
                                            peer->geometry.max_io_bytes};
    struct quota_amounts wanted = grant_for_path_locked(node, session, peer, is_new);
    int r = grant_check_locked(node, session, &wanted, shortfall);
    if (r == 0 && is_new)
        r = session_store_credential_locked(node, session, &state, geometry);
    if (r == 0 && is_new)
        session_note_new_client(session);
    if (r == 0)
        r = grant_set_locked(node, session, &wanted);
    if (r < 0)
        return r;
    rtrs_session_fuse_reads(session->paths, claim->fuses_reads);
    *paths = session->paths;
    return 0;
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

/* The text stays valid, since only this thread learns that a session's paths have ended. */
static const char *log_subject_of(struct node *node, const char *session_id)
{
    NODE_LOCKED(node);
    const struct session *session = index_find(&node->sessions, session_id);

    return session ? session->tenant_id : UNKNOWN_CLIENTS;
}

/* No part of a session name is logged unless the name has proved genuine. The HMAC in it is never
 * logged. */
int node_admit(void *context, const struct rtrs_peer *peer, struct rtrs_session **paths)
{
    struct node *node = context;
    struct credential_claim claim;
    int r = credential_verify(&node->key, peer->name, &claim);

    if (r < 0) {
        log_warning_about(UNKNOWN_CLIENTS, "refused a path from %s: its credential is wrong",
                          peer->address);
        return r;
    }
    struct error shortfall = {""};
    const char *subject = log_subject_of(node, claim.session_id);
    r = redeem(node, &claim, peer, paths, &shortfall);
    if (r < 0 && r != -EINPROGRESS)
        log_warning_about(subject, "refused a path from %s to session %s: %s", peer->address,
                          claim.session_id, *shortfall.text ? shortfall.text : refusal_reason(r));
    else if (r == -EINPROGRESS)
        log_debug("session %s waits: its tenant is over its rate of connects", claim.session_id);
    else if (r == 0)
        log_info_about(subject, "admitted a path from %s to session %s", peer->address,
                       claim.session_id);
    return r;
}
