#include "api/node_client.h"

#include <string.h>

#include "common/clock.h"
#include "common/http_client.h"
#include "common/id.h"
#include "common/log.h"

enum {
    RDMA_PATHS_MAX = 6,
};

static const char foreign_catalog[] =
    "The storage node belongs to another catalog. The operator must run berth-api with the catalog "
    "that the node was last used with.";
static const char outdated_catalog[] =
    "The catalog is an older copy, or it or the storage node has been restored, so all changes are "
    "refused. The operator must run `berthctl backup adopt` with the token in the server's file, "
    "or berth-api with the newest catalog.";

static const struct refusal {
    const char *node_code;
    int result;
    unsigned status;
    const char *code;
    const char *detail; /* NULL where the node's speaks only of the caller */
    bool is_routine;
} refusals[] = {
    {"busy", -EAGAIN, 503, "node_busy",
     "The storage node is still waiting for IO or for another change. Repeat the request.", true},
    {"session_live", -EPERM, 409, "session_live",
     "The session has connected paths. Unmap its devices first, or set 'force'.", true},
    {"unknown_generation", -EPERM, 409, "unknown_generation",
     "The field 'replaces' names a generation that has not been issued.", true},
    {"size_unsupported", -EPERM, 422, "size_unsupported",
     "The field 'size_bytes' is more than the pool's filesystem can hold in one volume.", true},
    {"quota_exceeded", -EPERM, 409, "quota_exceeded", NULL, true},
    {"no_space", -EPERM, 507, "no_space", "The storage node has no space left.", false},
    {"epoch_mismatch", -ESTALE, 503, "catalog_mismatch", foreign_catalog, false},
    {"not_adopted", -ESTALE, 503, "catalog_mismatch", outdated_catalog, false},
    {"stale_generation", -ESTALE, 503, "node_unavailable",
     "The storage node has seen newer changes than the catalog holds.", false},
    {"not_found", -ENOENT, 503, "node_failed",
     "The storage node lacks an object that the request needs. The server's log has the cause.",
     false},
};

struct node_visit node_visit_start(struct node_link *link, struct problem *problem)
{
    return (struct node_visit){
        .link = link,
        .problem = problem,
        .deadline_ms = monotonic_ms() + NODE_VISIT_TIMEOUT_MS,
    };
}

void node_visit_done(struct node_visit *visit)
{
    json_decref(visit->report);
    json_decref(visit->status.rdma);
    json_decref(visit->status.nbd);
    json_decref(visit->status.pools);
    visit->report = NULL;
    visit->status = (struct node_status){0};
}

int node_fail(struct node_visit *visit)
{
    return problem_set(visit->problem, 503, "node_failed",
                       "The storage node failed. The server's log has the cause.");
}

static int fail_unreached(struct node_visit *visit)
{
    return problem_set(visit->problem, 503, "node_unavailable",
                       "The storage node does not answer. Repeat the request later.");
}

static int send_call(struct node_visit *visit, struct http_call call, struct http_answer *answer,
                     struct error *error)
{
    uint64_t now_ms = monotonic_ms();

    if (visit->link->is_closing)
        return error_set(error, -ECANCELED, "berth-api is stopping");
    if (now_ms >= visit->deadline_ms)
        return error_set(error, -ETIMEDOUT, "the request has run out of time");
    call.server = visit->link->server;
    call.timeout_ms = MIN(call.timeout_ms, visit->deadline_ms - now_ms);
    return http_client_call(&call, answer, error);
}

bool node_text_is_word(const char *text)
{
    size_t length = 0;

    while (text[length] > ' ' && text[length] <= '~')
        length++;
    return !text[length] && length > 0 && length <= NODE_TEXT_MAX_BYTES;
}

static json_t *copy_path(json_t *path)
{
    const char *address, *keys;
    int port, is_up = true;

    if (json_unpack(path, "{ss si ss s?b}", "address", &address, "port", &port, "keys", &keys, "up",
                    &is_up) < 0 ||
        !node_text_is_word(address))
        return NULL;
    return json_pack("{ss si ss sb}", "address", address, "port", port, "keys", keys, "up", is_up);
}

static json_t *copy_nbd_listener(json_t *listener)
{
    const char *tls, *place;
    int port;

    if (json_unpack(listener, "{ss ss}", "path", &place, "tls", &tls) == 0 &&
        strlen(place) <= NODE_TEXT_MAX_BYTES)
        return json_pack("{ss ss}", "path", place, "tls", tls);
    if (json_unpack(listener, "{ss si ss}", "host", &place, "port", &port, "tls", &tls) == 0 &&
        node_text_is_word(place))
        return json_pack("{ss si ss}", "host", place, "port", port, "tls", tls);
    return NULL;
}

static json_t *copy_pool(json_t *pool)
{
    static const char format[] = "{ss ss sI sI sI sI sb sb ss}";
    json_int_t block, total, available, largest;
    const char *name, *cache, *health;
    int is_full, has_reflinks;

    if (json_unpack(pool, format, "name", &name, "cache", &cache, "block_bytes", &block,
                    "total_bytes", &total, "free_bytes", &available, "max_volume_bytes", &largest,
                    "full", &is_full, "reflinks", &has_reflinks, "health", &health) < 0 ||
        !node_text_is_word(name))
        return NULL;
    return json_incref(pool);
}

/* NULL unless it is an array and `copy` takes every item. */
static json_t *copy_array(json_t *array, json_t *(*copy)(json_t *item))
{
    json_auto_t *copies = json_array();
    json_t *item;
    size_t index;

    json_array_foreach (array, index, item) {
        if (json_array_append_new(copies, copy(item)) < 0)
            return NULL;
    }
    return json_is_array(array) ? json_incref(copies) : NULL;
}

static int fetch_status(struct node_visit *visit, struct error *error)
{
    struct http_call call = {
        .method = "GET", .path = "/v1/node", .timeout_ms = NODE_STATUS_TIMEOUT_MS};
    AUTO(http_answer_done) struct http_answer answer = {0};
    struct node_status *status = &visit->status;
    int r = send_call(visit, call, &answer, error);

    if (r < 0)
        return r;
    visit->report = json_incref(answer.body);
    json_t *epoch = NULL;
    r = json_unpack(answer.body, "{ss ss so sI sI sb}", "id", &status->id, "version",
                    &status->version, "epoch", &epoch, "restores", &status->history.restores,
                    "generation", &status->history.generation, "restored",
                    &status->history.restored);
    status->history.epoch = json_string_value(epoch);
    status->ailing_volumes = json_object_get(answer.body, "ailing_volumes");
    status->rdma = copy_array(json_object_get(answer.body, "rdma"), copy_path);
    status->nbd = copy_array(json_object_get(answer.body, "nbd"), copy_nbd_listener);
    status->pools = copy_array(json_object_get(answer.body, "pools"), copy_pool);
    if (answer.status == 200 && r == 0 && id_is_valid(status->id, "nod") && status->rdma &&
        json_array_size(status->rdma) <= RDMA_PATHS_MAX && status->nbd && status->pools &&
        json_array_size(status->pools) <= NODE_POOLS_MAX)
        return 0;
    node_visit_done(visit);
    return error_set(error, -EPROTO, "its answer (HTTP %d) is not a node's status", answer.status);
}

static void check_lineage(struct node_visit *visit)
{
    const struct node_status *status = &visit->status;
    struct catalog *catalog = visit->link->catalog;
    int lineage = catalog_transact(catalog, lineage_check(catalog->db, &status->history));

    visit->lineage = lineage;
    if (atomic_exchange(&visit->link->lineage, lineage) == lineage)
        return;
    if (lineage == LINEAGE_FOREIGN || lineage == LINEAGE_OUTDATED)
        log_error("%s", lineage == LINEAGE_FOREIGN ? foreign_catalog : outdated_catalog);
}

void node_look(struct node_visit *visit)
{
    struct error error;

    if (visit->has_looked)
        return;
    visit->has_looked = true;
    bool is_down = fetch_status(visit, &error) < 0;
    if (!is_down)
        check_lineage(visit);
    if (visit->link->is_closing || atomic_exchange(&visit->link->is_down, is_down) == is_down)
        return;
    if (is_down)
        log_warning("waiting for berth-blockd at %s: %s", visit->link->server, error.text);
    else
        log_info("the node %s answers", visit->status.id);
}

int node_require(struct node_visit *visit, const char *node_id)
{
    if (!visit->status.id || (node_id && strcmp(node_id, visit->status.id) != 0))
        return fail_unreached(visit);
    if (visit->is_adopting && visit->lineage == LINEAGE_OUTDATED)
        return 0;
    return node_require_lineage(visit, visit->lineage);
}

int node_require_lineage(struct node_visit *visit, int lineage)
{
    if (lineage == LINEAGE_UNCHECKED)
        return fail_unreached(visit);
    if (lineage != LINEAGE_FOREIGN && lineage != LINEAGE_OUTDATED)
        return MIN(lineage, 0);
    problem_format(visit->problem, 503, "catalog_mismatch", "%s",
                   lineage == LINEAGE_FOREIGN ? foreign_catalog : outdated_catalog);
    return -ESTALE;
}

static int explain_refusal(struct node_visit *visit, const char *path,
                           const struct http_answer *answer)
{
    const char *code = "", *detail = "";
    const struct refusal *refusal = NULL;

    json_unpack(answer->body, "{s?s s?s}", "code", &code, "detail", &detail);
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++) {
        if (strcmp(code, refusals[i].node_code) == 0)
            refusal = &refusals[i];
    }
    log_message(refusal && refusal->is_routine ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                "the node refused %s: %d %s: %s", path, answer->status, code, detail);
    if (!refusal) {
        node_fail(visit);
        return -EPERM;
    }
    problem_format(visit->problem, refusal->status, refusal->code, "%s", refusal->detail ?: detail);
    return refusal->result;
}

int node_call(struct node_visit *visit, const char *node_id, const char *method, const char *path,
              const json_t *body, json_t **reply)
{
    struct http_call call = {
        .method = method, .path = path, .body = body, .timeout_ms = NODE_VISIT_TIMEOUT_MS};
    AUTO(http_answer_done) struct http_answer answer = {0};
    struct error error;

    node_look(visit);
    int r = node_require(visit, node_id);
    if (r < 0)
        return r;
    if (send_call(visit, call, &answer, &error) < 0) {
        log_warning("no answer from the node to %s: %s", path, error.text);
        return fail_unreached(visit);
    }
    if (answer.status == 202 && json_unpack(answer.body, "{si}", "percent", &visit->percent) == 0)
        return -EINPROGRESS;
    if (answer.status != 200)
        return explain_refusal(visit, path, &answer);
    if (reply)
        *reply = json_incref(answer.body);
    return 0;
}
