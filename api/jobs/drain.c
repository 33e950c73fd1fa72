#include "api/jobs/drain.h"

#include "api/catalog/audit.h"
#include "api/catalog/moves.h"
#include "api/ops/moves.h"
#include "common/log_limit.h"

enum {
    MOVES_PER_NODE = 4
};

static int begin_moves(struct op *op, const char *node_id)
{
    json_auto_t *ids = NULL;
    int r = freshness_read(op->db) ?: moves_list_drainable(op->db, node_id, MOVES_PER_NODE, &ids);

    for_each_id (id, ids) {
        r = r ?: volume_move_away(op, id) ?: audit_record_own(op->db, "move", id, NULL);
        if (op_was_refused(op) && log_limit_allows("drains"))
            log_warning("cannot move %s off the node %s yet: %s", id, node_id,
                        op->problem->detail.text);
        r = op_was_refused(op) ? 0 : r;
        op_clear_problem(op);
    }
    return r;
}

void drain_node(void *service, const char *node_id)
{
    struct problem problem = {0};
    AUTO(op_done) struct op op = op_start_job(service, &problem);

    op_end(&op, op_begin(&op) ?: begin_moves(&op, node_id));
}
