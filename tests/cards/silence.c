/* Where an iWARP driver waits for its peer. A test makes peers fall silent by creating the file
 * $CARD_REPORT.silent, and ends that by removing it. */
#include <stdatomic.h>

#include "tests/cards/card.h"

enum {
    PAUSE_US = 10000
};

/* Only the peer of the first accept is silent. */
void await_accepted_peer(void)
{
    static atomic_bool has_waited;

    if (!card.accept_awaits_peer || !report_has_flag("silent") ||
        atomic_exchange(&has_waited, true))
        return;
    report(REFUSED, "to finish an accept, since its peer is silent");
    while (report_has_flag("silent"))
        usleep(PAUSE_US);
}

/* While peers are silent, each has begun to close its connection. */
static bool is_half_closed(const struct ibv_qp *qp)
{
    if (!card.destroy_awaits_peer || !is_card(qp->context->device))
        return false;
    objects_lock();
    bool is_accepted = object_find_locked(qp)->is_accepted;
    objects_unlock();
    return is_accepted && report_has_flag("silent");
}

void check_peer_has_closed(const struct ibv_qp *qp)
{
    if (is_half_closed(qp))
        report(VIOLATION, "destroying a queue pair would block until its peer has closed");
}

EXPORTED int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask,
                          struct ibv_qp_init_attr *initial)
{
    int r = SOFT(ibv_query_qp)(qp, attributes, mask, initial);

    if (r == 0 && is_half_closed(qp)) {
        report(REFUSED, "to finish closing, since the peer is silent");
        attributes->qp_state = IBV_QPS_SQD;
    }
    return r;
}

EXPORTED int rdma_disconnect(struct rdma_cm_id *id)
{
    objects_lock();
    const struct object *pair = card.destroy_awaits_peer ? qp_of_id_locked(id) : NULL;
    if (pair && pair->state == IBV_QPS_RTS)
        report(VIOLATION, "an orderly close lets a dead peer hold up the queue pair's destruction");
    objects_unlock();
    return HIDDEN(rdma_disconnect, "RDMACM_1.0")(id);
}
