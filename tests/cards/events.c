/* The card's asynchronous events. A test makes the oldest CQ or SRQ fail by creating the file
 * $CARD_REPORT.failed-cq or .failed-srq and then giving the port another address. The event that
 * Soft-RoCE sends for that wakes the program, and is replaced by the failure. */
#include "tests/cards/card.h"

static bool is_made_up(const struct ibv_async_event *event)
{
    return event->event_type == IBV_EVENT_CQ_ERR || event->event_type == IBV_EVENT_SRQ_ERR;
}

static void make_up_failure(struct ibv_async_event *event)
{
    objects_lock();
    const struct object *cq = oldest_object_locked(COUNT_CQ);
    const struct object *srq = oldest_object_locked(COUNT_SRQ);
    if (cq && report_take_flag("failed-cq"))
        *event = (struct ibv_async_event){{.cq = cq->verbs}, IBV_EVENT_CQ_ERR};
    else if (srq && report_take_flag("failed-srq"))
        *event = (struct ibv_async_event){{.srq = srq->verbs}, IBV_EVENT_SRQ_ERR};
    objects_unlock();
}

static bool is_unknown_to_card(const struct ibv_async_event *event)
{
    return event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED &&
           !(card.reports_last_wqe && event->element.qp->srq);
}

EXPORTED int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    for (;;) {
        int r = SOFT(ibv_get_async_event)(context, event);
        if (r || !is_card(context->device))
            return r;
        if (event->event_type == IBV_EVENT_GID_CHANGE)
            make_up_failure(event);
        if (!is_unknown_to_card(event))
            return 0;
        ibv_ack_async_event(event);
    }
}

/* Destroying a queue waits until it has as many acks as the kernel has sent events. */
EXPORTED void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (!is_made_up(event))
        SOFT(ibv_ack_async_event)(event);
}
