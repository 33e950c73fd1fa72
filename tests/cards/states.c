/* The states of queue pairs, and accepting a connection.
 *
 * On iWARP the program does not connect a queue pair: the CM hands it a TCP connection in
 * rdma_accept(). So the program's changes of state are only checked and noted here, and Soft-RoCE's
 * queue pair is connected in rdma_accept(). */
#include <assert.h>
#include <errno.h>
#include <time.h>

#include "tests/cards/card.h"

void await_qp_command(void)
{
    struct timespec rest = {card.qp_command_us / 1000000, card.qp_command_us % 1000000 * 1000L};

    while (nanosleep(&rest, &rest) < 0 && errno == EINTR)
        continue;
}

void states_start_iwarp(struct ibv_qp *qp)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    int r = SOFT(ibv_modify_qp)(
        qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

    assert(r == 0);
}

static void note_state(struct ibv_qp *qp, enum ibv_qp_state state, bool sets_mtu)
{
    objects_lock();
    struct object *pair = object_find_locked(qp);
    if (state == IBV_QPS_RTS && !pair->was_ready && pair->sends.used)
        report(VIOLATION, "a send was posted before its queue pair was ready");
    pair->state = state;
    pair->was_ready |= state == IBV_QPS_RTS;
    pair->has_mtu |= sets_mtu;
    objects_unlock();
}

static int modify_soft(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    int r = SOFT(ibv_modify_qp)(qp, attributes, mask);

    if (r == 0 && mask & IBV_QP_STATE)
        note_state(qp, attributes->qp_state, mask & IBV_QP_PATH_MTU);
    return r;
}

static int modify_roce(struct ibv_qp *qp, struct ibv_qp_attr attributes, int mask)
{
    if (card.lowers_read_depth && mask & IBV_QP_MAX_QP_RD_ATOMIC)
        attributes.max_rd_atomic = MIN(attributes.max_rd_atomic, card.max_qp_init_rd_atom);
    if ((mask & IBV_QP_MAX_QP_RD_ATOMIC && attributes.max_rd_atomic > card.max_qp_init_rd_atom) ||
        (mask & IBV_QP_MAX_DEST_RD_ATOMIC && attributes.max_dest_rd_atomic > card.max_qp_rd_atom)) {
        report(VIOLATION, "a queue pair was to have more READs in flight than the card allows");
        return EINVAL;
    }
    return modify_soft(qp, &attributes, mask);
}

/* As irdma_modify_qp(), c4iw_modify_qp() and siw_qp_nextstate_from_idle() do in Linux. */
static int modify_iwarp(struct ibv_qp *qp, const struct ibv_qp_attr *attributes, int mask)
{
    if (!(mask & IBV_QP_STATE) || attributes->qp_state == IBV_QPS_INIT ||
        attributes->qp_state == IBV_QPS_RTR)
        return 0;
    if (attributes->qp_state == IBV_QPS_RTS) {
        report(REFUSED, "RTS, which only the CM can enter on iWARP");
        return EINVAL;
    }
    return modify_soft(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    if (!is_card(qp->context->device))
        return SOFT(ibv_modify_qp)(qp, attributes, mask);
    await_qp_command();
    return card.iwarp ? modify_iwarp(qp, attributes, mask) : modify_roce(qp, *attributes, mask);
}

static int soft_attributes(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask)
{
    return HIDDEN(rdma_init_qp_attr, "RDMACM_1.2")(id, attributes, mask);
}

/* As iw_cm_init_qp_attr() does in Linux. librdmacm calls this too. */
EXPORTED int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask)
{
    if (!card.iwarp || !id->verbs || !is_card(id->verbs->device))
        return soft_attributes(id, attributes, mask);
    *attributes = (struct ibv_qp_attr){.qp_state = attributes->qp_state, .port_num = id->port_num};
    *mask = IBV_QP_PORT;
    if (attributes->qp_state != IBV_QPS_RTS) {
        attributes->qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        *mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
    }
    return 0;
}

static int connect_iwarp(struct rdma_cm_id *id, struct ibv_qp *qp,
                         const struct rdma_conn_param *parameters)
{
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        struct ibv_qp_attr attributes = {.qp_state = state};
        int mask;

        if (soft_attributes(id, &attributes, &mask) < 0)
            return errno;
        attributes.rnr_retry = 0;
        attributes.max_rd_atomic = MIN(attributes.max_rd_atomic, parameters->initiator_depth);
        attributes.max_dest_rd_atomic =
            MIN(attributes.max_dest_rd_atomic, parameters->responder_resources);
        int r = modify_soft(qp, &attributes, mask);
        if (r)
            return r;
    }
    return 0;
}

static struct ibv_qp *note_accepted(const struct rdma_cm_id *id, uint32_t qp_number)
{
    objects_lock();
    struct object *pair = qp_find_locked(id->verbs, qp_number);
    if (pair) {
        pair->is_accepted = true;
        pair->id = id;
    }
    objects_unlock();
    return pair ? pair->verbs : NULL;
}

EXPORTED int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
    typeof(&rdma_accept) soft_accept = HIDDEN(rdma_accept, "RDMACM_1.0");

    if (!is_card(id->verbs->device) || !parameters)
        return soft_accept(id, parameters);
    struct ibv_qp *qp = note_accepted(id, id->qp ? id->qp->qp_num : parameters->qp_num);
    if (!card.iwarp)
        return soft_accept(id, parameters);

    /* This count is for the peer, whose messages then fail if they find no receive. */
    struct rdma_conn_param without_retries = *parameters;
    without_retries.rnr_retry_count = 0;
    await_qp_command();
    await_accepted_peer();
    errno = qp ? connect_iwarp(id, qp, parameters) : EINVAL;
    return errno ? -1 : soft_accept(id, &without_retries);
}
