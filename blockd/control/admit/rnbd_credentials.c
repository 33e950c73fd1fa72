/* Issuing credentials, and admitting the clients that show them. */
#include <assert.h>
#include <inttypes.h>

#include "blockd/control/admit/nvme_credentials.h"
#include "blockd/control/admit/resource_grants.h"
#include "common/index.h"
#include "common/log.h"

#define RECONNECT_PAUSE_NS (30 * (int64_t)NS_PER_SECOND)

static_assert(sizeof(struct rtrs_client_id) == CREDENTIAL_CLIENT_BYTES, "credentials bind to it");

/* Memory follows the disk, so that nothing is promised that a crash could take back. */
int session_store_credential(struct node *node, struct session *session,
                             const struct credential_state *state, struct rtrs_geometry geometry)
{
    int r = sql_run(
        node->db,
        "UPDATE sessions SET generation = $1, expires_at = $2, bound_generation = $3,"
        " bound_client = $4, queue_depth = $5, max_io_bytes = $6, fuses_reads = $7"
        " WHERE id = $8",
        SQL_INT(state->generation), SQL_INT(state->expires_at), SQL_INT(state->bound_generation),
        SQL_BLOB(state->bound_client, sizeof(state->bound_client)), SQL_INT(geometry.queue_depth),
        SQL_INT(geometry.max_io_bytes), SQL_INT(state->bound_fuses_reads), SQL_TEXT(session->id));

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

    if (replacing && !request->force && rtrs_session_live_paths(session->paths))
        return problem_set(problem, 409, "session_live", "The session has connected paths.");
    if (!replacing && !credential_needs_renewal(&state, now))
        return 0;
    credential_issue(&state, now + node->options->credential_seconds);
    return session_store_credential(node, session, &state, session->geometry);
}

/* Tells in advance what the map would find. The node's own shortfalls are not the tenant's to know.
 */
static int check_quotas(struct node *node, struct session *session, uint32_t connections,
                        struct problem *problem)
{
    struct rtrs_resources each = rtrs_path_resources(&node->options->geometry, connections);
    struct quota_amounts wanted = grant_for_all_paths(node, &each);
    struct error error;

    if (!connections || session->granted.of[QUOTA_SESSIONS] ||
        grant_check(node, session, &wanted, &error) != -EDQUOT)
        return 0;
    return problem_set(problem, 409, "quota_exceeded", "The tenant's %s.", error.text);
}

static int issue_for_rnbd(struct node *node, struct session *session,
                          const struct credential_request *request, json_t **reply,
                          struct problem *problem)
{
    const struct credential_state *state = &session->credential;
    char name[CREDENTIAL_NAME_SIZE];
    int r = check_quotas(node, session, request->connections, problem);

    if (r == 0)
        r = issue_if_due(node, session, request, problem);
    if (r < 0)
        return r;

    /* The kernel joins a device to a session by its whole name. */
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

int session_issue_credential(struct node *node, const char *session_id,
                             const struct credential_request *request, json_t **reply,
                             struct problem *problem)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, session_id);

    if (!session)
        return problem_set(problem, 404, "not_found", "There is no such session.");
    if (session_is_nvme(session) && !session_needs_secrets(session) && request->replaces)
        return problem_set(problem, 409, "no_secrets",
                           "The host does not authenticate, so the session has no secrets.");
    if (request->replaces > session->credential.generation)
        return problem_set(problem, 409, "unknown_generation",
                           "The session's newest credential has generation %" PRIu64 ".",
                           session->credential.generation);
    return (session_is_nvme(session) ? subsystem_issue_credential
                                     : issue_for_rnbd)(node, session, request, reply, problem);
}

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

static unsigned granted_paths(const struct session *session)
{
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

/* Each path costs the transport's thread its queues and a registration. Reconnects at the kernel's
 * own pace are free, so that all of a large tenant's sessions can come back at once. */
bool session_take_connect(struct node *node, struct session *session, bool is_known)
{
    RELAXED_STORE(&session->reconnects.depth_ns, RECONNECT_PAUSE_NS);
    if (is_known &&
        take_from(&session->reconnects, RECONNECT_PAUSE_NS / MAX(granted_paths(session), 1)))
        return true;
    return take_from(&session->tenant->connects,
                     NS_PER_SECOND / node->options->connects_per_second);
}

/* A mapped client cannot follow a change of --queue-depth or --max-io-size, so it keeps its own. It
 * is a stranger only for what goes beyond its grant. */
unsigned node_recognise(void *context, const struct rtrs_client_id *client, uint32_t connections,
                        struct rtrs_geometry *geometry)
{
    struct client_search search = {.client = client};
    struct node *node = context;
    NODE_LOCKED(node);

    twalk_r(node->sessions, match_client, &search);
    if (!search.found)
        return 0;
    *geometry = search.found->geometry;
    return MIN(granted_paths(search.found),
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
    if (!session_take_connect(node, session, peer->is_known))
        return -EINPROGRESS;
    if (is_new)
        state.bound_fuses_reads = claim->fuses_reads;

    struct quota_amounts wanted = grant_for_path(node, session, peer, is_new);
    int r = grant_check(node, session, &wanted, shortfall);
    if (r == 0 && is_new)
        r = session_store_credential(node, session, &state, peer->geometry);
    if (r == 0 && is_new)
        session_note_new_client(session);
    if (r == 0)
        r = grant_set(node, session, &wanted);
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
    struct error shortfall = {""};
    r = redeem(node, &claim, peer, paths, &shortfall);
    if (r < 0 && r != -EINPROGRESS && log_limit_allows(&node->refusals))
        log_warning("refused a path from %s to session %s: %s", peer->address, claim.session_id,
                    *shortfall.text ? shortfall.text : refusal_reason(r));
    else if (r == -EINPROGRESS)
        log_debug("session %s waits: its tenant is over its rate of connects", claim.session_id);
    else if (r == 0)
        log_info("admitted a path from %s to session %s", peer->address, claim.session_id);
    return r;
}
