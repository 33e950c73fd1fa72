/* Posting and polling: what the provider refuses, and what the card does wrong with the rest. */
#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/clock.h"
#include "tests/cards/card.h"

static size_t bytes_of(const struct ibv_send_wr *work)
{
    size_t bytes = 0;

    for (int i = 0; i < work->num_sge; i++)
        bytes += work->sg_list[i].length;
    return bytes;
}

static int refusal_by_state(const struct object *pair)
{
    if (pair->state == IBV_QPS_ERR && card.late_send_error)
        return card.late_send_error;
    return pair->was_ready ? 0 : card.early_send_error;
}

/* A program may try what it likes on a queue pair of its own. On a peer's, a refusal loses work. */
static int refuse(const struct object *queue, int error, const char *what, const char *reason)
{
    bool loses_work =
        queue->kind == COUNT_SRQ || (queue->is_accepted && queue->state != IBV_QPS_ERR);

    report(loses_work ? VIOLATION : REFUSED, "%s %s", what, reason);
    return error;
}

static int check_send(const struct object *pair, const struct ibv_send_wr *work)
{
    const char *name = opcode_name(work->opcode);
    int max_sges = pair->capacity.max_send_sge;

    if (work->opcode == IBV_WR_RDMA_READ)
        max_sges = MIN(max_sges, card.max_sge_rd);
    if (work->opcode > IBV_WR_SEND_WITH_INV || !(card.opcodes & 1 << work->opcode))
        return refuse(pair, card.opcode_error, name, "is not supported");
    if (refusal_by_state(pair))
        return refuse(pair, refusal_by_state(pair), name, "on a queue pair that is not ready");
    if (pair->sends.used == pair->sends.size)
        return refuse(pair, card.full_error, name, "on a full queue");
    if (work->num_sge > max_sges)
        return refuse(pair, card.size_error, name, "with too many SGEs");
    if (work->send_flags & IBV_SEND_INLINE && bytes_of(work) > pair->capacity.max_inline_data)
        return refuse(pair, card.size_error, name, "with too much inline data");
    if (card.divides_by_mtu && !pair->has_mtu) {
        report(VIOLATION, "%s divides by zero on a queue pair that has no MTU yet", name);
        raise(SIGFPE);
    }
    return 0;
}

static void check_write_and_send(const struct ibv_send_wr *write)
{
    const struct ibv_send_wr *send = write->next;

    if (!card.peeks_at_write_send || write->opcode != IBV_WR_RDMA_WRITE || !send || send->next)
        return;
    bool is_send = send->opcode == IBV_WR_SEND || send->opcode == IBV_WR_SEND_WITH_INV;
    if (!write->sg_list || (is_send && !send->sg_list))
        report(VIOLATION, "the provider reads the missing SGE of a WRITE or of the SEND after it");
}

static bool allows_remote_write(const struct ibv_qp *qp, const struct ibv_send_wr *work)
{
    for (int i = 0; i < work->num_sge; i++) {
        const struct object *region = region_find_locked(qp->pd, work->sg_list[i].lkey);
        if (!region || !(region->access & IBV_ACCESS_REMOTE_WRITE))
            return false;
    }
    return true;
}

/* Makes Soft-RoCE fail the request with a local error, and so break the connection. */
static void spoil(struct ibv_send_wr *work)
{
    static struct ibv_sge unregistered = {.addr = 1, .length = 1};

    work->sg_list = &unregistered;
    work->num_sge = 1;
    work->send_flags &= ~IBV_SEND_INLINE;
}

static void apply_faults(const struct ibv_qp *qp, struct ibv_send_wr *work, size_t *last_bytes)
{
    bool is_plain_rdma = work->opcode == IBV_WR_RDMA_WRITE || work->opcode == IBV_WR_RDMA_READ;

    if (card.uses_first_sge && is_plain_rdma && !work->num_sge && work->sg_list &&
        work->sg_list->length) {
        report(VIOLATION, "%s with no SGE uses the first of its list", opcode_name(work->opcode));
        spoil(work);
    }
    if (work->num_sge) {
        *last_bytes = bytes_of(work);
    } else if (card.keeps_stale_length && *last_bytes) {
        report(VIOLATION, "%s with no SGE takes the length of the request before it",
               opcode_name(work->opcode));
        spoil(work);
    }
    if (card.read_needs_remote_write && work->opcode == IBV_WR_RDMA_READ &&
        !allows_remote_write(qp, work)) {
        report(VIOLATION, "READ into memory without remote write access");
        spoil(work);
    }
}

static void check_soft(int error)
{
    if (error)
        report(VIOLATION, "Soft-RoCE refuses a request that the card takes, with %d", error);
}

/* Fills `copies` with what Soft-RoCE is to get, up to the first request that the card refuses. */
static int post_sends_locked(struct ibv_qp *qp, struct ibv_send_wr *work,
                             struct ibv_send_wr *copies, struct ibv_send_wr **rejected)
{
    struct object *pair = object_find_locked(qp);
    struct ibv_send_wr *first = work, *ignored;
    bool was_empty = !pair->sends.used;
    size_t count = 0, last_bytes = 0;
    int r = 0;

    for (; work; work = work->next, count++) {
        r = check_send(pair, work);
        if (r) {
            *rejected = work;
            break;
        }
        copies[count] = *work;
        copies[count].next = &copies[count + 1];
        copies[count].wr_id =
            work_queue_add_locked(&pair->sends, (struct request){.wr_id = work->wr_id});
        apply_faults(qp, &copies[count], &last_bytes);
    }
    if (!count)
        return r;
    check_write_and_send(first);
    copies[count - 1].next = NULL;
    /* Before a queue pair is ready, its requests only lie in the ring until they are flushed. */
    if (pair->was_ready) {
        check_soft(soft_ops.post_send(qp, copies, &ignored));
    } else if (card.doorbell_error && was_empty && pair->state != IBV_QPS_ERR) {
        *rejected = work;
        return card.doorbell_error;
    }
    return r;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *work, struct ibv_send_wr **rejected)
{
    size_t count = 1;

    for (const struct ibv_send_wr *each = work; each; each = each->next)
        count++;
    struct ibv_send_wr *copies = calloc(count, sizeof(*copies));
    assert(copies);
    objects_lock();
    int r = post_sends_locked(qp, work, copies, rejected);
    objects_unlock();
    free(copies);
    return r;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
    struct ibv_mw_bind copy = *bind;

    objects_lock();
    struct object *pair = object_find_locked(qp);
    int r = check_send(pair, &(struct ibv_send_wr){.opcode = IBV_WR_BIND_MW});
    if (r == 0)
        copy.wr_id = work_queue_add_locked(&pair->sends, (struct request){.wr_id = bind->wr_id});
    if (r == 0 && pair->was_ready)
        check_soft(soft_ops.bind_mw(qp, window, &copy));
    objects_unlock();
    return r;
}

static int check_receive(const struct object *queue, const struct ibv_recv_wr *work)
{
    const char *name = "a receive";

    if (queue->kind == COUNT_QP && !card.iwarp && queue->state == IBV_QPS_RESET)
        return refuse(queue, EINVAL, name, "on a queue pair in the reset state");
    if (queue->state == IBV_QPS_ERR && card.late_recv_error)
        return refuse(queue, card.late_recv_error, name, "on a queue pair in the error state");
    if (queue->receives.used == queue->receives.size)
        return refuse(queue, card.full_error, name, "on a full queue");
    if (work->num_sge > (int)queue->capacity.max_recv_sge)
        return refuse(queue, card.size_error, name, "with too many SGEs");
    return 0;
}

static int post_receive_locked(struct object *queue, struct ibv_recv_wr work)
{
    bool is_shared = queue->kind == COUNT_SRQ;
    struct request request = {.wr_id = work.wr_id,
                              .is_malformed = is_shared && card.srq_needs_sge && !work.num_sge};
    struct ibv_recv_wr *ignored;
    int r = check_receive(queue, &work);

    if (r)
        return r;
    if (request.is_malformed)
        report(VIOLATION, "a receive with no SGE on an SRQ");
    work.wr_id = work_queue_add_locked(&queue->receives, request);
    work.next = NULL;
    check_soft(is_shared ? soft_ops.post_srq_recv(queue->verbs, &work, &ignored)
                         : soft_ops.post_recv(queue->verbs, &work, &ignored));
    return 0;
}

static int post_receives(const void *verbs, struct ibv_recv_wr *work, struct ibv_recv_wr **rejected)
{
    int r = 0;

    objects_lock();
    for (struct object *queue = object_find_locked(verbs); work && !r; work = work->next) {
        r = post_receive_locked(queue, *work);
        if (r)
            *rejected = work;
    }
    objects_unlock();
    return r;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *work, struct ibv_recv_wr **rejected)
{
    return post_receives(qp, work, rejected);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *work,
                         struct ibv_recv_wr **rejected)
{
    return post_receives(srq, work, rejected);
}

/* Gives a completion its wr_id back. Returns false if its queue has been destroyed. */
static bool restore_locked(const struct ibv_cq *cq, struct ibv_wc *completion)
{
    struct request request;

    if (!work_queue_complete_locked(completion->wr_id, &request))
        return false;
    completion->wr_id = request.wr_id;
    if (request.is_malformed)
        completion->status = IBV_WC_LOC_QP_OP_ERR;
    struct object *pair =
        completion->status ? qp_find_locked(cq->context, completion->qp_num) : NULL;
    if (pair && request.is_malformed)
        SOFT(ibv_modify_qp)
    (pair->verbs, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    if (pair)
        pair->state = IBV_QPS_ERR;
    return true;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    int count = 0;

    objects_lock();
    while (count < room && (soft_ops.poll_cq(cq, 1, &completions[count]) == 1 ||
                            work_queue_find_unsent_locked(cq, &completions[count])))
        count += restore_locked(cq, &completions[count]);
    objects_unlock();
    return count;
}

/* Returns 0 only when it holds nothing back, since no event would announce such a completion. */
static int poll_with_late_sends(struct ibv_cq *cq, UNUSED int room, struct ibv_wc *completion)
{
    objects_lock();
    struct late_completions *late = &object_find_locked(cq)->late;
    objects_unlock();

    while (!late->count ||
           (late->count < MAX_LATE_COMPLETIONS && monotonic_ms() < late->each[0].due_ms)) {
        if (poll_cq(cq, 1, completion)) {
            if (completion->status || completion->opcode & IBV_WC_RECV)
                return 1;
            late->each[late->count].completion = *completion;
            late->each[late->count++].due_ms = monotonic_ms() + card.send_completion_ms;
        } else if (late->count) {
            usleep(1000);
        } else {
            return 0;
        }
    }
    *completion = late->each[0].completion;
    memmove(late->each, late->each + 1, --late->count * sizeof(*late->each));
    return 1;
}

void post_install(struct ibv_context_ops *ops)
{
    ops->post_send = post_send;
    ops->bind_mw = bind_mw;
    ops->post_recv = post_recv;
    ops->post_srq_recv = post_srq_recv;
    ops->poll_cq = card.send_completion_ms ? poll_with_late_sends : poll_cq;
}
