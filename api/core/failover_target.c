#include "api/core/failover_target.h"

#include <errno.h>
#include <stdio.h>

#include "api/core/placement.h"
#include "api/core/qos_admission.h"
#include "api/rest/nodes.h"

enum {
    CANDIDATES_MAX = 16
};

// clang-format off
/* The statements take the old node, the pool and the tenant. */
#define ATTACHMENTS                                                                                \
    " FROM sessions s JOIN attachments a ON a.session_id = s.id WHERE s.node_id = $1"              \
    " AND s.tenant_id = $3 AND s.shared_pool = $2 AND a.state <> 'detaching'"
#define IS_UNSERVED NODE_LACKS_LISTENER("s.protocol")

/* How badly the node `n` would serve the attachments. One that it cannot serve counts 2. An NBD
 * attachment with a host counts 1 if only clients with TLS could follow: the API cannot tell
 * whether that host uses the kernel's driver. */
#define SHORTFALL                                                                                  \
    "(SELECT coalesce(sum(CASE WHEN " IS_UNSERVED " THEN 2 WHEN s.protocol = 'nbd'"                \
    " AND a.host_id IS NOT NULL AND " NODE_LACKS_PLAIN_NBD " THEN 1 END), 0)" ATTACHMENTS ")"
// clang-format on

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
        " ORDER BY " SHORTFALL ", coalesce(o.zone, '') <> coalesce(n.zone, ''),"
        " " NODE_LACKS_ANY_LISTENER ", q.headroom DESC LIMIT $4",
        SQL_TEXT(search->from_id), SQL_TEXT(search->pool), SQL_TEXT(search->request->tenant_id),
        SQL_INT(CANDIDATES_MAX));
}
// clang-format on

/* Returns the node's SHORTFALL. */
static int find_shortfall(const struct search *search, const char *node_id, struct error *flaw)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(search->request->db, &row,
                    "SELECT " SHORTFALL ", (SELECT min(s.protocol)" ATTACHMENTS " AND " IS_UNSERVED
                    ") FROM nodes o, nodes n WHERE o.id = $1 AND n.id = $4",
                    SQL_TEXT(search->from_id), SQL_TEXT(search->pool),
                    SQL_TEXT(search->request->tenant_id), SQL_TEXT(node_id));

    if (r < 0 || !sql_int(row, 0))
        return r;
    if (*sql_text(row, 1))
        error_format(flaw, "Hosts cannot reach it with the protocol '%s', which attachments use.",
                     sql_text(row, 1));
    else
        error_format(flaw, "Hosts cannot reach it over NBD without TLS, which a kernel needs.");
    return (int)sql_int(row, 0);
}

/* Returns 1 if the old node has a listener for any of the attachments. */
static int has_working_attachment(const struct search *search)
{
    return catalog_has_row(search->request->db,
                           "SELECT 1 FROM nodes o, nodes n WHERE o.id = $1 AND n.id = $1"
                           " AND EXISTS (SELECT 1" ATTACHMENTS " AND NOT " IS_UNSERVED ")",
                           SQL_TEXT(search->from_id), SQL_TEXT(search->pool),
                           SQL_TEXT(search->request->tenant_id));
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
 * else the very first. Returns its SHORTFALL. */
static int pick(const struct search *search, const json_t *ids, struct heir *heir)
{
    int least = -ENOENT;

    for_each_id (id, ids) {
        struct heir each = {0};
        int shortfall = find_shortfall(search, id, &each.flaw);

        if (shortfall < 0 || (least >= 0 && shortfall > least))
            return shortfall < 0 ? shortfall : least;
        int admitted = admits(search, id, &each.flaw);
        snprintf(each.node_id, sizeof(each.node_id), "%s", id);
        if (least < 0 || admitted > 0)
            *heir = each;
        least = shortfall;
        if (admitted)
            return admitted < 0 ? admitted : least;
    }
    return least;
}

int heir_choose(struct request *request, const char *from_id, const char *pool,
                enum heir_standard standard, struct heir *heir)
{
    const struct search search = {request, from_id, pool};
    json_auto_t *ids = NULL;

    *heir = (struct heir){0};
    int shortfall = list_candidates(&search, &ids) ?: pick(&search, ids, heir);
    if (shortfall < 0)
        return shortfall == -ENOENT ? 0 : shortfall;
    if (standard != HEIR_ONLY_HELPS)
        return standard == HEIR_ANY || !*heir->flaw.text;
    int r = has_working_attachment(&search);
    if (r != 0)
        return MIN(r, 0);
    r = find_shortfall(&search, from_id, &(struct error){0});
    return r < 0 ? r : shortfall < r;
}
