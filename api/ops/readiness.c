#include "api/ops/readiness.h"

#include "api/catalog/nodes.h"
#include "common/lock.h"

enum {
    CHECK_INTERVAL_MS = 10,
    /* Each waiting thread holds a connection. Those beyond it take the last verdict. */
    WAITING_MAX = 64,
    /* A check of a silent node is slow. Once one has failed, nobody need sit through the next. */
    WAIT_WHILE_UNREADY_MS = 1000,
};

void readiness_init(struct readiness *readiness)
{
    *readiness = (struct readiness){PTHREAD_MUTEX_INITIALIZER, .checked = PTHREAD_COND_INITIALIZER};
    party_init(&readiness->party, true);
    readiness->result = refusal_set(&readiness->problem, "node_unavailable",
                                    "The server is still making its first check of the nodes.");
}

static int check_cluster(struct op *op)
{
    int r = freshness_read(op->db);

    if (r != FRESHNESS_UNVERIFIED && r != FRESHNESS_CURRENT)
        return node_require_current(&op->calls, r);
    r = nodes_exist(op->db, NODES_WITH_POOLS);
    return r ? MIN(r, 0) : refuse(op, "node_unavailable", "No storage node with a pool answers.");
}

static int check_local_node(struct op *op)
{
    int r = op_commit(op);

    node_calls_renew(&op->calls);
    node_look(&op->calls);
    r = r ?: node_require_local(&op->calls, NULL);
    if (r == 0 && !op->calls.status.pool_count)
        return refuse(op, "node_unavailable", "The storage node has no pool.");
    return r;
}

static int check_nodes_and_catalog(struct op *op)
{
    int r = op_begin(op) ?: node_client_is_cluster(&op->service->nodes, op->db);

    r = op_end(op, r < 0 ? r : r ? check_cluster(op) : check_local_node(op));
    if (r == 0 && catalog_lives_on_reserve(op->catalog))
        return problem_set(op->problem, 503, "catalog_full", CATALOG_IS_FULL);
    return r;
}

static void await_change_locked(struct readiness *readiness, uint64_t until_ms)
{
    const struct timespec until = timespec_from_ms(until_ms);

    pthread_cond_clockwait(&readiness->checked, &readiness->lock, CLOCK_MONOTONIC, &until);
}

static void check_for_all_locked(struct readiness *readiness, struct op *op)
{
    struct party *asker = party_of_thread();

    readiness->is_checking = true;
    while (monotonic_ms() < readiness->next_check_ms)
        await_change_locked(readiness, readiness->next_check_ms);
    readiness->next_check_ms = monotonic_ms() + CHECK_INTERVAL_MS;
    readiness->begun++;
    pthread_mutex_unlock(&readiness->lock);
    party_work_for(&readiness->party);
    int r = check_nodes_and_catalog(op);
    party_work_for(asker);
    pthread_mutex_lock(&readiness->lock);
    readiness->result = r;
    readiness->problem = *op->problem;
    readiness->ended++;
    readiness->is_checking = false;
    pthread_cond_broadcast(&readiness->checked);
}

static void await_new_verdict_locked(struct readiness *readiness, struct op *op)
{
    uint64_t begun = readiness->begun, patient_until_ms = monotonic_ms() + WAIT_WHILE_UNREADY_MS;

    readiness->waiting++;
    while (readiness->ended <= begun &&
           (readiness->result == 0 || monotonic_ms() < patient_until_ms)) {
        if (!readiness->is_checking)
            check_for_all_locked(readiness, op);
        else if (readiness->result == 0)
            pthread_cond_wait(&readiness->checked, &readiness->lock);
        else
            await_change_locked(readiness, patient_until_ms);
    }
    readiness->waiting--;
}

int readiness_require(struct readiness *readiness, struct op *op)
{
    LOCKED(&readiness->lock);
    if (readiness->waiting < WAITING_MAX)
        await_new_verdict_locked(readiness, op);
    *op->problem = readiness->problem;
    return readiness->result;
}
