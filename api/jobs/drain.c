#include "api/jobs/drain.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/ops/moves.h"
#include "api/rest/pools.h"
#include "api/rest/volumes.h"
#include "common/log.h"

enum {
    MOVES_PER_NODE = 4
};

/* A snapshot waits for its volume, so that it can follow. */
#define MOVABLE                                                                                    \
    "SELECT v.id FROM volumes v JOIN pools p ON p.node_id = v.node_id AND p.name = v.pool"         \
    " WHERE v.node_id = $1 AND shared_id IS NULL AND NOT " POOL_IS_DOWN                            \
    " AND v.state IN ('available', 'deleted')"                                                     \
    " AND coalesce(last_failure, '') <> '" MOVE_FAILED "' AND percent IS NULL"                     \
    " AND NOT EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id)"                           \
    " AND NOT EXISTS (SELECT 1 FROM volumes o WHERE v.kind = 'snapshot' AND o.id = v.source_id"    \
    "  AND o.node_id = $1 AND o.state <> 'lost')"                                                  \
    " ORDER BY random() LIMIT (SELECT CASE WHEN count(*) < $2 THEN $2 - count(*) ELSE 0 END FROM " \
    "moves WHERE from_node_id = $1)"

/* Beside its volume if that has room, or else in its zone. */
static int begin_move(struct request *request, const char *id)
{
    struct stored stored, followed = {0};
    int r = volumes_load(request, id, &stored)
                ?: catalog_get_id(request->db, request->tenant_id,
                                  "SELECT tenant_id FROM volumes WHERE id = $1", SQL_TEXT(id));

    if (r == 0 && id_is_valid(id, "snp") &&
        volumes_load(request, stored.source_id, &followed) == 0 &&
        strcmp(followed.state, "lost") != 0 &&
        moves_begin(request, id, (struct wish){followed.pool, .node_id = followed.node_id}) == 0)
        return audit_record_own(request->db, "move", id, NULL);
    request->http->problem = (struct problem){0};
    return r ?: moves_begin(request, id, (struct wish){.zone = *stored.zone ? stored.zone : NULL})
                ?: audit_record_own(request->db, "move", id, NULL);
}

static int begin_moves(struct request *request, const char *node_id)
{
    static struct log_limit complaints; /* one thread drains at a time */
    struct problem *problem = &request->http->problem;
    json_auto_t *ids = NULL;
    int r = lineage_read(request->db)
                ?: catalog_get_ids(request->db, &ids, MOVABLE, SQL_TEXT(node_id),
                                   SQL_INT(MOVES_PER_NODE));

    for_each_id (id, ids) {
        r = r ?: begin_move(request, id);
        if (problem->status && log_limit_allows(&complaints))
            log_warning("cannot move %s off the node %s yet: %s", id, node_id,
                        problem->detail.text);
        r = problem->status ? 0 : r;
        *problem = (struct problem){0};
    }
    return r;
}

void drain_node(void *api, const char *node_id)
{
    struct http_exchange exchange = {0};
    struct request request = request_of_server(api, &exchange);

    if (request_begin(&request) == 0)
        request_end(&request, begin_moves(&request, node_id));
}
