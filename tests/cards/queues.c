/* Creating and destroying queues, within the card's limits and with its rounding. */
#include <errno.h>

#include "tests/cards/card.h"
#include "tests/cards/rings.h"

enum {
    SOFT_MAX_CQE = 32767
};

static void *refuse(int error, const char *what)
{
    report(REFUSED, "%s", what);
    errno = error;
    return NULL;
}

EXPORTED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
                                      struct ibv_comp_channel *channel, int vector)
{
    if (!is_card(context->device))
        return SOFT(ibv_create_cq)(context, entries, cq_context, channel, vector);
    if (entries < 1 || entries > card.max_cqe)
        return refuse(EINVAL, "a CQ beyond the card's limits");
    size_t bytes = card.rings->completions(&entries);
    struct ibv_cq *cq =
        SOFT(ibv_create_cq)(context, MIN(entries, SOFT_MAX_CQE), cq_context, channel, vector);
    if (!cq)
        return NULL;
    cq->cqe = entries;
    object_add(
        (struct object){.kind = COUNT_CQ, .verbs = cq, .ring_bytes = bytes, .entries = entries});
    return cq;
}

EXPORTED int ibv_destroy_cq(struct ibv_cq *cq)
{
    object_forget(cq);
    return check_freed(SOFT(ibv_destroy_cq)(cq), "a CQ");
}

EXPORTED struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attributes)
{
    struct ibv_srq_attr granted = attributes->attr;

    if (!is_card(pd->context->device))
        return SOFT(ibv_create_srq)(pd, attributes);
    if (!card.max_srq_wr)
        return refuse(EOPNOTSUPP, "an SRQ");
    if (granted.max_wr > (unsigned)card.max_srq_wr || granted.max_sge > (unsigned)card.max_srq_sge)
        return refuse(EINVAL, "an SRQ beyond the card's limits");
    size_t bytes = card.rings->shared_receives(&granted);
    attributes->attr = granted;
    struct ibv_srq *srq = SOFT(ibv_create_srq)(pd, attributes);
    attributes->attr = granted;
    if (srq)
        object_add((struct object){.kind = COUNT_SRQ,
                                   .verbs = srq,
                                   .ring_bytes = bytes,
                                   .capacity.max_recv_sge = granted.max_sge,
                                   .receives.size = granted.max_wr});
    return srq;
}

EXPORTED int ibv_destroy_srq(struct ibv_srq *srq)
{
    object_forget(srq);
    return check_freed(SOFT(ibv_destroy_srq)(srq), "an SRQ");
}

static bool is_within_limits(const struct ibv_qp_cap *capacity)
{
    return MAX(capacity->max_send_wr, capacity->max_recv_wr) <= (unsigned)card.max_qp_wr &&
           capacity->max_send_sge <= (unsigned)card.max_sge &&
           capacity->max_recv_sge <= (unsigned)card.max_recv_sge &&
           capacity->max_inline_data <= (unsigned)card.max_inline;
}

static void attach_queues(struct ibv_qp *qp)
{
    objects_lock();
    struct object *pair = object_find_locked(qp);
    struct object *receiver = qp->srq ? object_find_locked(qp->srq) : pair;
    work_queue_attach_locked(&pair->sends, object_find_locked(qp->send_cq));
    work_queue_attach_locked(&receiver->receives, object_find_locked(qp->recv_cq));
    objects_unlock();
}

EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attributes)
{
    struct ibv_qp_cap granted = attributes->cap;

    if (!is_card(pd->context->device))
        return SOFT(ibv_create_qp)(pd, attributes);
    if (report_has_flag("resetting"))
        return refuse(EIO, "a queue pair while its firmware resets");
    if (report_has_flag("exhausted"))
        return refuse(ENOMEM, "a queue pair, for lack of memory");
    if (attributes->srq)
        granted.max_recv_wr = granted.max_recv_sge = 0;
    if (!is_within_limits(&granted))
        return refuse(EINVAL, "a queue pair beyond the card's limits");
    size_t bytes = card.rings->sends(&granted);
    if (!attributes->srq)
        bytes += card.rings->receives(&granted);

    await_qp_command();
    attributes->cap = granted;
    attributes->cap.max_send_sge = MAX(granted.max_send_sge, 1); /* for spoil() in post.c */
    struct ibv_qp *qp = SOFT(ibv_create_qp)(pd, attributes);
    attributes->cap = granted;
    if (!qp)
        return NULL;
    object_add((struct object){.kind = COUNT_QP,
                               .verbs = qp,
                               .ring_bytes = bytes,
                               .capacity = granted,
                               .sends = {.size = granted.max_send_wr, .is_ordered = true},
                               .receives.size = granted.max_recv_wr});
    attach_queues(qp);
    if (card.iwarp)
        states_start_iwarp(qp);
    return qp;
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    if (is_card(qp->context->device))
        await_qp_command();
    check_peer_has_closed(qp);
    object_forget(qp);
    return check_freed(SOFT(ibv_destroy_qp)(qp), "a queue pair");
}
