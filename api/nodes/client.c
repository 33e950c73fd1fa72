#include "api/nodes/client.h"

#include "api/catalog/nodes.h"
#include "common/clock.h"
#include "common/log.h"

#define STATUS_PATH "/v1/node"

static const char foreign_catalog[] =
    "The storage node belongs to another catalog. The operator must run berth-api with the catalog "
    "that the node was last used with.";
static const char outdated_catalog[] =
    "The catalog is an older copy, or it or the storage node has been restored, so all changes are "
    "refused. The operator must run `berthctl backup adopt` with the token in the server's file, "
    "or berth-api with the newest catalog.";

static const char node_is_busy[] =
    "The storage node is still waiting for IO or for another change. Repeat the request.";

static const struct refusal {
    const char *node_code, *code;
    const char *detail; /* NULL if the node's own detail speaks only of the caller */
    int result;
    bool is_routine;
} refusals[] = {
    {"busy", "node_busy", node_is_busy, -EAGAIN, true},
    {"session_live", "session_live",
     "The session has connected paths. Unmap its devices first, or set 'force'.", -EPERM, true},
    {"no_secrets", "no_secrets",
     "The host does not authenticate, so the session has no secrets to replace.", -EPERM, true},
    {"unknown_generation", "unknown_generation",
     "The field 'replaces' names a generation that has not been issued.", -EPERM, true},
    {"size_unsupported", "size_unsupported",
     "The field 'size_bytes' is more than the pool can hold in one volume.", -EPERM, true},
    {"quota_exceeded", "quota_exceeded", NULL, -EPERM, true},
    {"limit_reached", "limit_reached", NULL, -EPERM, true},
    {"no_space", "no_space", "The storage node has no space left.", -EPERM, false},
    {"pool_unavailable", "node_unavailable",
     "The storage node does not reach the pool. Repeat the request later.", -ECANCELED, false},
    {"pool_missing", "pool_missing", NODE_POOL_MISSING, -ECANCELED, true},
    {"data_damaged", "volume_damaged", NODE_DATA_DAMAGED, -EPERM, false},
    {"epoch_mismatch", "catalog_mismatch", foreign_catalog, -ESTALE, false},
    {"not_adopted", "catalog_mismatch", outdated_catalog, -ESTALE, false},
    {"stale_generation", "node_unavailable",
     "The storage node has seen newer changes than the catalog holds.", -ESTALE, false},
    {"not_found", "node_failed",
     "The storage node lacks an object that the request needs. The server's log has the cause.",
     -ENOENT, false},
};

struct node_calls node_calls_start(struct node_client *client, struct problem *problem)
{
    return (struct node_calls){
        .client = client,
        .problem = problem,
        .deadline_ms = monotonic_ms() + NODE_CALLS_TIMEOUT_MS,
    };
}

void node_calls_done(struct node_calls *calls)
{
    node_status_done(&calls->status);
}

void node_calls_renew(struct node_calls *calls)
{
    calls->deadline_ms = monotonic_ms() + NODE_CALLS_TIMEOUT_MS;
}

void node_calls_forget(struct node_calls *calls)
{
    calls->has_looked = false;
    *calls->node.id = '\0';
}

int node_fail(struct node_calls *calls)
{
    return refusal_set(calls->problem, "node_failed",
                       "The storage node failed. The server's log has the cause.");
}

int node_fail_busy(struct node_calls *calls)
{
    refusal_format(calls->problem, "node_busy", "%s", node_is_busy);
    return -EAGAIN;
}

static int fail_unreached(struct node_calls *calls)
{
    return refusal_set(calls->problem, "node_unavailable",
                       "The storage node does not answer. Repeat the request later.");
}

int node_client_is_cluster(const struct node_client *client, struct sql_db *db)
{
    return *client->server ? nodes_exist(db, NODES_JOINED) : 1;
}

static int send_call(struct node_client *client, const struct storage_node *node,
                     struct http_call call, struct http_answer *answer, struct error *error)
{
    char url[ENDPOINT_TEXT_SIZE + 16];

    if (client->is_closing)
        return error_set(error, -ECANCELED, "berth-api is stopping");
    if (!call.timeout_ms)
        return error_set(error, -ETIMEDOUT, "the request has run out of time");
    if (!*node->address && !*client->server)
        return error_set(error, -ENOTCONN, "it has not joined, and this berth-api has no --node");
    call.server = client->server;
    if (!*node->address && text_equals(call.path, STATUS_PATH))
        return shared_call_make(&client->local_status, call, answer, error);
    if (*node->address) {
        snprintf(url, sizeof(url), "https://%s", node->address);
        call.server = url;
        call.pin = node->pin;
        call.own_key_file = client->key_file;
        call.connect_timeout_ms = client->silence_max_ms;
    }
    return http_client_call(&call, answer, error);
}

int node_fetch_status(struct node_client *client, const struct storage_node *node,
                      struct http_call call, struct node_status *status, struct error *error)
{
    AUTO(http_answer_done) struct http_answer answer = {0};
    int r = send_call(client, node, call, &answer, error);

    if (r < 0)
        return r;
    if (answer.status != 200 || node_status_read(answer.body, status) < 0)
        return error_set(error, -EPROTO, "its answer (HTTP %d) is not a node's status",
                         answer.status);
    if (!*node->id || strcmp(node->id, status->id) == 0)
        return 0;
    r = error_set(error, -EPROTO, "the node %s answers in its place", status->id);
    node_status_done(status);
    return r;
}

static unsigned time_left(const struct node_calls *calls, unsigned most_ms)
{
    uint64_t now_ms = monotonic_ms();

    return now_ms < calls->deadline_ms ? MIN(calls->deadline_ms - now_ms, most_ms) : 0;
}

/* Most calls find the catalog verified already, and so need not wait for the writer. */
static int check_freshness(struct catalog *catalog, const struct node_status *status, bool is_alone)
{
    int r = catalog_read(catalog, freshness_peek(db, status->id, &status->history, is_alone));

    if (r != FRESHNESS_UNVERIFIED)
        return r;
    return catalog_write(catalog, freshness_check(db, status->id, &status->history, is_alone));
}

/* Fetches a node's status, and gives the verdict on it. NULL stands for a single server's node. */
static int examine(struct node_calls *calls, const struct storage_node *node,
                   struct node_status *status, int *freshness, struct error *error)
{
    static const struct storage_node local;
    const struct http_call call = {.method = "GET",
                                   .path = STATUS_PATH,
                                   .timeout_ms = time_left(calls, NODE_STATUS_TIMEOUT_MS)};
    int r = node_fetch_status(calls->client, node ?: &local, call, status, error);

    if (r == 0 && !status->protocol) {
        r = error_set(error, -EPROTO, "it is Berth %s, whose protocol this one does not speak",
                      status->version);
        node_status_done(status);
    }
    if (r == 0)
        *freshness = check_freshness(calls->client->catalog, status, !node);
    return r;
}

static void log_changes(const struct node_calls *calls, bool is_down, const struct error *error)
{
    struct node_client *client = calls->client;
    int freshness = calls->freshness;

    if (!is_down && atomic_exchange(&client->freshness, freshness) != freshness &&
        freshness_is_mismatch(freshness))
        log_error("%s", freshness == FRESHNESS_FOREIGN ? foreign_catalog : outdated_catalog);
    if (client->is_closing || atomic_exchange(&client->is_down, is_down) == is_down)
        return;
    if (is_down)
        log_warning("waiting for berth-blockd at %s: %s", client->server, error->text);
    else
        log_info("the node %s answers", calls->status.id);
}

void node_look(struct node_calls *calls)
{
    struct error error;

    if (calls->has_looked)
        return;
    calls->has_looked = true;
    node_status_done(&calls->status);
    int r = examine(calls, NULL, &calls->status, &calls->freshness, &error);
    log_changes(calls, r < 0, &error);
}

static int accept_freshness(struct node_calls *calls, int freshness)
{
    return calls->is_adopting && freshness == FRESHNESS_OUTDATED
               ? 0
               : node_require_current(calls, freshness);
}

int node_require_local(struct node_calls *calls, const char *node_id)
{
    if (!calls->status.id || (node_id && strcmp(node_id, calls->status.id) != 0))
        return fail_unreached(calls);
    return accept_freshness(calls, calls->freshness);
}

int node_require_reachable(struct node_calls *calls, const struct storage_node *node)
{
    if (node->state == NODE_RETIRED)
        return refusal_set(calls->problem, "volume_lost",
                           "The storage node has been retired, and what it held is lost.");
    if (node->reachable || (node_answers(node) && calls->is_adopting))
        return 0;
    if (node_answers(node))
        return refusal_set(calls->problem, "node_unavailable",
                           "The storage node is out of service until the operator attends to it.");
    return fail_unreached(calls);
}

/* A joined node's key proves who answers. The node on the local socket has to be asked. */
static int reach_in_cluster(struct node_calls *calls, const struct storage_node *node)
{
    AUTO(node_status_done) struct node_status status = {0};
    struct error error;
    int freshness = FRESHNESS_UNVERIFIED, r = node_require_reachable(calls, node);

    if (r < 0 || (*node->address && node_is_verified(node)))
        return r;
    if (examine(calls, node, &status, &freshness, &error) < 0 && party_may_log())
        log_warning("no status from the node %s: %s", node->id, error.text);
    return accept_freshness(calls, freshness);
}

/* Returns 1 in a cluster. */
static int load(struct node_calls *calls, struct sql_db *db, const char *node_id,
                struct storage_node *node)
{
    return must_exist(nodes_load(db, node_id, node)) ?: node_client_is_cluster(calls->client, db);
}

int node_reach(struct node_calls *calls, const char *node_id)
{
    struct storage_node node = {0};

    if (node_id && text_equals(node_id, calls->node.id))
        return 0;
    int r = node_id ? catalog_read(calls->client->catalog, load(calls, db, node_id, &node)) : 0;
    if (r == 0)
        node_look(calls);
    if (r >= 0)
        r = r ? reach_in_cluster(calls, &node) : node_require_local(calls, node_id);
    if (r == 0)
        calls->node = node;
    return r;
}

int node_require_current(struct node_calls *calls, int freshness)
{
    if (freshness == FRESHNESS_UNVERIFIED)
        return fail_unreached(calls);
    if (!freshness_is_mismatch(freshness))
        return MIN(freshness, 0);
    refusal_format(calls->problem, "catalog_mismatch", "%s",
                   freshness == FRESHNESS_FOREIGN ? foreign_catalog : outdated_catalog);
    return -ESTALE;
}

static int explain_refusal(struct node_calls *calls, const char *path,
                           const struct http_answer *answer)
{
    const char *code = "", *detail = "";
    const struct refusal *refusal = NULL;

    json_unpack(answer->body, "{s?s s?s}", "code", &code, "detail", &detail);
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++) {
        if (strcmp(code, refusals[i].node_code) == 0)
            refusal = &refusals[i];
    }
    log_message((refusal && refusal->is_routine) || !party_may_log() ? LOG_LEVEL_DEBUG
                                                                     : LOG_LEVEL_WARNING,
                "the node refused %s: %d %s: %s", path, answer->status, code, detail);
    if (!refusal) {
        node_fail(calls);
        return -EPERM;
    }
    refusal_format(calls->problem, refusal->code, "%s", refusal->detail ?: detail);
    return refusal->result;
}

int node_send(struct node_calls *calls, const char *node_id, struct http_call call, json_t **reply)
{
    AUTO(http_answer_done) struct http_answer answer = {0};
    struct error error;
    int r = node_reach(calls, node_id);

    if (r < 0)
        return r;
    call.timeout_ms = time_left(calls, NODE_CALLS_TIMEOUT_MS);
    if (send_call(calls->client, &calls->node, call, &answer, &error) < 0) {
        if (party_may_log())
            log_warning("no answer from the node to %s: %s", call.path, error.text);
        return fail_unreached(calls);
    }
    if (answer.status == 202 && json_unpack(answer.body, "{si}", "percent", &calls->percent) == 0)
        return -EINPROGRESS;
    if (answer.status != 200)
        return explain_refusal(calls, call.path, &answer);
    if (reply)
        *reply = json_incref(answer.body);
    return 0;
}
