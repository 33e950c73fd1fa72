#include "api/nodes/client.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/http/client.h"
#include "common/id.h"
#include "common/log.h"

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
    const char *node_code;
    int result;
    unsigned status;
    const char *code;
    const char *detail; /* NULL where the node's speaks only of the caller */
    bool is_routine;
} refusals[] = {
    {"busy", -EAGAIN, 503, "node_busy", node_is_busy, true},
    {"session_live", -EPERM, 409, "session_live",
     "The session has connected paths. Unmap its devices first, or set 'force'.", true},
    {"no_secrets", -EPERM, 409, "no_secrets",
     "The host does not authenticate, so the session has no secrets to replace.", true},
    {"unknown_generation", -EPERM, 409, "unknown_generation",
     "The field 'replaces' names a generation that has not been issued.", true},
    {"size_unsupported", -EPERM, 422, "size_unsupported",
     "The field 'size_bytes' is more than the pool's filesystem can hold in one volume.", true},
    {"quota_exceeded", -EPERM, 409, "quota_exceeded", NULL, true},
    {"no_space", -EPERM, 507, "no_space", "The storage node has no space left.", false},
    {"pool_unavailable", -ECANCELED, 503, "node_unavailable",
     "The storage node does not reach the pool. Repeat the request later.", false},
    {"pool_missing", -ECANCELED, 503, "pool_missing", NODE_POOL_MISSING, true},
    {"data_damaged", -EPERM, 409, "volume_damaged", NODE_DATA_DAMAGED, false},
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
    node_status_done(&visit->status);
}

void node_visit_renew(struct node_visit *visit)
{
    visit->deadline_ms = monotonic_ms() + NODE_VISIT_TIMEOUT_MS;
}

void node_visit_forget(struct node_visit *visit)
{
    visit->has_looked = false;
    visit->place = (struct node_place){0};
}

int node_fail(struct node_visit *visit)
{
    return problem_set(visit->problem, 503, "node_failed",
                       "The storage node failed. The server's log has the cause.");
}

int node_fail_busy(struct node_visit *visit)
{
    problem_format(visit->problem, 503, "node_busy", "%s", node_is_busy);
    return -EAGAIN;
}

static int fail_unreached(struct node_visit *visit)
{
    return problem_set(visit->problem, 503, "node_unavailable",
                       "The storage node does not answer. Repeat the request later.");
}

#define HAS_JOINED_NODES "EXISTS (SELECT 1 FROM nodes WHERE address IS NOT NULL)"

int node_link_is_cluster(const struct node_link *link, struct sql_db *db)
{
    return *link->server ? catalog_has_row(db, "SELECT 1 WHERE " HAS_JOINED_NODES) : 1;
}

int node_place_load(const struct node_link *link, struct sql_db *db, const char *node_id,
                    struct node_place *place)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(db, &row,
                    "SELECT id, address, pin, " HAS_JOINED_NODES
                    ", reachable, unchecked_at IS NULL AND NOT unadopted,"
                    " state = 'retired', trouble IS NOT NULL FROM nodes WHERE id = $1",
                    SQL_TEXT(node_id));

    if (r < 0)
        return r == -ENOENT ? -EUCLEAN : r;
    sql_copy_text(row, 0, place->id, sizeof(place->id));
    sql_copy_text(row, 1, place->address, sizeof(place->address));
    sql_copy_text(row, 2, place->pin, sizeof(place->pin));
    place->is_in_cluster = sql_bool(row, 3) || !*link->server;
    place->is_reachable = sql_bool(row, 4);
    place->is_checked = sql_bool(row, 5);
    place->is_retired = sql_bool(row, 6);
    place->has_trouble = sql_bool(row, 7);
    return 0;
}

static int send_call(struct node_link *link, const struct node_place *place, struct http_call call,
                     struct http_answer *answer, struct error *error)
{
    char url[ENDPOINT_TEXT_SIZE + 16];

    if (link->is_closing)
        return error_set(error, -ECANCELED, "berth-api is stopping");
    if (!call.timeout_ms)
        return error_set(error, -ETIMEDOUT, "the request has run out of time");
    if (!*place->address && !*link->server)
        return error_set(error, -ENOTCONN, "it has not joined, and this berth-api has no --node");
    call.server = link->server;
    if (*place->address) {
        snprintf(url, sizeof(url), "https://%s", place->address);
        call.server = url;
        call.pin = place->pin;
        call.own_key_file = link->key_file;
        call.connect_timeout_ms = link->silence_max_ms;
    }
    return http_client_call(&call, answer, error);
}

int node_fetch_status(struct node_link *link, const struct node_place *place, struct http_call call,
                      struct node_status *status, struct error *error)
{
    AUTO(http_answer_done) struct http_answer answer = {0};
    int r = send_call(link, place, call, &answer, error);

    if (r < 0)
        return r;
    if (answer.status != 200 || node_status_read(answer.body, status) < 0)
        return error_set(error, -EPROTO, "its answer (HTTP %d) is not a node's status",
                         answer.status);
    if (!*place->id || strcmp(place->id, status->id) == 0)
        return 0;
    r = error_set(error, -EPROTO, "the node %s answers in its place", status->id);
    node_status_done(status);
    return r;
}

static unsigned time_left(const struct node_visit *visit, unsigned most_ms)
{
    uint64_t now_ms = monotonic_ms();

    return now_ms < visit->deadline_ms ? MIN(visit->deadline_ms - now_ms, most_ms) : 0;
}

/* Gives the verdict of lineage_check(). */
static int examine(struct node_visit *visit, const struct node_place *place,
                   struct node_status *status, int *lineage, struct error *error)
{
    struct catalog *catalog = visit->link->catalog;
    const struct http_call call = {.method = "GET",
                                   .path = "/v1/node",
                                   .timeout_ms = time_left(visit, NODE_STATUS_TIMEOUT_MS)};
    int r = node_fetch_status(visit->link, place, call, status, error);

    if (r == 0 && !status->protocol) {
        r = error_set(error, -EPROTO, "it is Berth %s, whose protocol this one does not speak",
                      status->version);
        node_status_done(status);
    }
    if (r == 0)
        *lineage =
            catalog_transact(catalog, lineage_check(catalog->db, status->id, &status->history,
                                                    !place->is_in_cluster));
    return r;
}

static void log_changes(const struct node_visit *visit, bool is_down, const struct error *error)
{
    struct node_link *link = visit->link;
    int lineage = visit->lineage;

    if (!is_down && atomic_exchange(&link->lineage, lineage) != lineage &&
        (lineage == LINEAGE_FOREIGN || lineage == LINEAGE_OUTDATED))
        log_error("%s", lineage == LINEAGE_FOREIGN ? foreign_catalog : outdated_catalog);
    if (link->is_closing || atomic_exchange(&link->is_down, is_down) == is_down)
        return;
    if (is_down)
        log_warning("waiting for berth-blockd at %s: %s", link->server, error->text);
    else
        log_info("the node %s answers", visit->status.id);
}

void node_look(struct node_visit *visit)
{
    struct error error;

    if (visit->has_looked)
        return;
    visit->has_looked = true;
    node_status_done(&visit->status);
    int r = examine(visit, &(struct node_place){0}, &visit->status, &visit->lineage, &error);
    log_changes(visit, r < 0, &error);
}

static int accept_lineage(struct node_visit *visit, int lineage)
{
    return visit->is_adopting && lineage == LINEAGE_OUTDATED ? 0
                                                             : node_require_lineage(visit, lineage);
}

int node_require_local(struct node_visit *visit, const char *node_id)
{
    if (!visit->status.id || (node_id && strcmp(node_id, visit->status.id) != 0))
        return fail_unreached(visit);
    return accept_lineage(visit, visit->lineage);
}

int node_require_place(struct node_visit *visit, const struct node_place *place)
{
    if (place->is_retired)
        return problem_set(visit->problem, 409, "volume_lost",
                           "The storage node has been retired, and what it held is lost.");
    if (place->is_reachable || (place->has_trouble && visit->is_adopting))
        return 0;
    if (place->has_trouble)
        return problem_set(visit->problem, 503, "node_unavailable",
                           "The storage node is out of service until the operator attends to it.");
    return fail_unreached(visit);
}

/* Only a key shows who answers without asking. */
static int reach_in_cluster(struct node_visit *visit, const struct node_place *place)
{
    AUTO(node_status_done) struct node_status status = {0};
    struct error error;
    int lineage = LINEAGE_UNCHECKED, r = node_require_place(visit, place);

    if (r < 0 || (*place->address && place->is_checked))
        return r;
    if (examine(visit, place, &status, &lineage, &error) < 0)
        log_warning("no status from the node %s: %s", place->id, error.text);
    return accept_lineage(visit, lineage);
}

int node_reach(struct node_visit *visit, const char *node_id)
{
    struct catalog *catalog = visit->link->catalog;
    struct node_place place = {0};

    if (node_id && strcmp(node_id, visit->place.id) == 0)
        return 0;
    int r = node_id ? catalog_transact(catalog,
                                       node_place_load(visit->link, catalog->db, node_id, &place))
                    : 0;
    if (r == 0 && !place.is_in_cluster)
        node_look(visit);
    if (r == 0)
        r = place.is_in_cluster ? reach_in_cluster(visit, &place)
                                : node_require_local(visit, node_id);
    if (r == 0)
        visit->place = place;
    return r;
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

int node_send(struct node_visit *visit, const char *node_id, struct http_call call, json_t **reply)
{
    AUTO(http_answer_done) struct http_answer answer = {0};
    struct error error;
    int r = node_reach(visit, node_id);

    if (r < 0)
        return r;
    call.timeout_ms = time_left(visit, NODE_VISIT_TIMEOUT_MS);
    if (send_call(visit->link, &visit->place, call, &answer, &error) < 0) {
        log_warning("no answer from the node to %s: %s", call.path, error.text);
        return fail_unreached(visit);
    }
    if (answer.status == 202 && json_unpack(answer.body, "{si}", "percent", &visit->percent) == 0)
        return -EINPROGRESS;
    if (answer.status != 200)
        return explain_refusal(visit, call.path, &answer);
    if (reply)
        *reply = json_incref(answer.body);
    return 0;
}
