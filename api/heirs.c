#include "api/heirs.h"

#include <errno.h>
#include <stdio.h>

#include "api/admission.h"
#include "api/nodes.h"
#include "api/placement.h"

enum {
    CANDIDATES_MAX = 16
};

/* The statements take the old node, the pool and the tenant. */
#define UNSERVED_BY_N                                                                              \
    " FROM sessions s JOIN attachments a ON a.session_id = s.id WHERE s.node_id = $1"              \
    " AND s.tenant_id = $3 AND s.shared_pool = $2 AND a.state <> 'detaching'"                      \
    " AND " NODE_LACKS_LISTENER("s.protocol")

struct search {
    struct request *request;
    const char *from_id, *pool;
};

// clang-format off
static int list_candidates(const struct search *search, json_t **ids)
{
    return catalog_get_ids(
        search->request->db, ids,
        "SELECT n.id FROM pools p JOIN nodes o ON o.id = p.node_id"
        " JOIN pools q ON q.name = p.name AND q.shared_id = p.shared_id AND q.node_id <> $1"
        " JOIN nodes n ON n.id = q.node_id WHERE p.node_id = $1 AND p.name = $2"
        " AND q.health = 'ok' AND " NODE_TAKES_VOLUMES " AND " NODE_IS_TIDY("n.id")
        " ORDER BY (SELECT count(*)" UNSERVED_BY_N "), coalesce(o.zone, '') <> coalesce(n.zone, ''),"
        " " NODE_LACKS_ANY_LISTENER ", q.headroom DESC LIMIT $4",
        SQL_TEXT(search->from_id), SQL_TEXT(search->pool), SQL_TEXT(search->request->tenant_id),
        SQL_INT(CANDIDATES_MAX));
}
// clang-format on

/* Returns for how many attachments the node has no listener. */
static int count_unserved(const struct search *search, const char *node_id, struct error *flaw)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r =
        sql_get(search->request->db, &row,
                "SELECT (SELECT count(*)" UNSERVED_BY_N "), (SELECT min(s.protocol)" UNSERVED_BY_N
                ") FROM nodes o, nodes n WHERE o.id = $1 AND n.id = $4",
                SQL_TEXT(search->from_id), SQL_TEXT(search->pool),
                SQL_TEXT(search->request->tenant_id), SQL_TEXT(node_id));

    if (r < 0 || !sql_int(row, 0))
        return r;
    error_format(flaw, "Hosts cannot reach it with the protocol '%s', which attachments use.",
                 sql_text(row, 1));
    return (int)sql_int(row, 0);
}

static int try_arrival(const struct search *search, const char *node_id)
{
    struct request *request = search->request;

    return sql_run(request->db,
                   "UPDATE volumes SET node_id = $4"
                   " WHERE tenant_id = $3 AND kind = 'volume' AND node_id = $1 AND pool = $2",
                   SQL_TEXT(search->from_id), SQL_TEXT(search->pool), SQL_TEXT(request->tenant_id),
                   SQL_TEXT(node_id))
               ?: admission_check_pool(request, node_id, search->pool);
}

/* Returns 1 if the node can enforce the QoS of the tenant and its volumes. It changes nothing. */
static int admits(const struct search *search, const char *node_id, struct error *flaw)
{
    struct problem *problem = &search->request->http->problem;
    int r = catalog_try(search->request->db, false, try_arrival(search, node_id));

    if (!problem->status)
        return r ?: 1;
    if (!*flaw->text)
        *flaw = problem->detail;
    *problem = (struct problem){0};
    return 0;
}

/* Of the candidates that serve the most attachments, takes the first that admits the volumes, or
 * else the very first. Returns for how many attachments it has no listener. */
static int pick(const struct search *search, const json_t *ids, struct heir *heir)
{
    int fewest = -ENOENT;

    for_each_id (id, ids) {
        struct heir each = {0};
        int unserved = count_unserved(search, id, &each.flaw);

        if (unserved < 0 || (fewest >= 0 && unserved > fewest))
            return unserved < 0 ? unserved : fewest;
        int admitted = admits(search, id, &each.flaw);
        snprintf(each.node_id, sizeof(each.node_id), "%s", id);
        if (fewest < 0 || admitted > 0)
            *heir = each;
        fewest = unserved;
        if (admitted)
            return admitted < 0 ? admitted : fewest;
    }
    return fewest;
}

int heir_choose(struct request *request, const char *from_id, const char *pool,
                enum heir_standard standard, struct heir *heir)
{
    const struct search search = {request, from_id, pool};
    json_auto_t *ids = NULL;

    *heir = (struct heir){0};
    int unserved = list_candidates(&search, &ids) ?: pick(&search, ids, heir);
    if (unserved < 0)
        return unserved == -ENOENT ? 0 : unserved;
    if (standard != HEIR_SERVES_MORE)
        return standard == HEIR_ANY || !*heir->flaw.text;
    int unserved_now = count_unserved(&search, from_id, &(struct error){0});
    return unserved_now < 0 ? unserved_now : unserved < unserved_now;
}
