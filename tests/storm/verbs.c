/* A libibverbs with one device, on which each command for a queue pair takes a set time. */
#include <errno.h>
#include <search.h>
#include <string.h>

#include "tests/storm/fabric.h"

/* Eight tries, each with the ack timeout that the CM sets for RoCE. */
#define SEND_GIVES_UP_NS (8 * 537 * NS_PER_MS)

struct channel {
    struct ibv_comp_channel verbs;
    struct events events;
};

struct completion_queue {
    struct ibv_cq verbs;
    struct list completions, events;
    int count;
    bool is_armed;
};

/* A posted work request, which becomes its own completion. */
struct work {
    struct list link;
    struct ibv_wc completion;
    struct ibv_sge buffer;
};

struct queue_pair {
    struct ibv_qp verbs;
    struct connection_id *connection; /* or NULL */
    struct list receives, unacknowledged, events;
    struct timer retries;
};

struct fabric fabric;
static struct events device_events;
static void *pairs_by_number;
static uint32_t last_pair_number;

static void run_command(void)
{
    fabric.commands++;
    timeline_spend(fabric.command_ns);
}

static void free_works(struct list *works)
{
    list_for_each (struct work, work, works, link)
        free(work);
}

static struct work *work_new(struct queue_pair *pair, struct list *queue, uint64_t id)
{
    struct work *work = calloc(1, sizeof(*work));

    assert(work);
    work->completion = (struct ibv_wc){.wr_id = id, .qp_num = pair->verbs.qp_num};
    list_append(queue, &work->link);
    return work;
}

static void complete(struct ibv_cq *cq, struct work *work, enum ibv_wc_status status)
{
    struct completion_queue *queue = (struct completion_queue *)cq;

    work->completion.status = status;
    list_remove(&work->link);
    list_append(&queue->completions, &work->link);
    queue->count++;
    assert(queue->count <= cq->cqe);
    if (queue->is_armed)
        events_add(&((struct channel *)cq->channel)->events, &queue->events)->cq = cq;
    queue->is_armed = false;
}

static void flush(struct queue_pair *pair)
{
    list_for_each (struct work, work, &pair->unacknowledged, link)
        complete(pair->verbs.send_cq, work, IBV_WC_WR_FLUSH_ERR);
    list_for_each (struct work, work, &pair->receives, link)
        complete(pair->verbs.recv_cq, work, IBV_WC_WR_FLUSH_ERR);
}

static void enter_error_state(struct queue_pair *pair)
{
    if (pair->verbs.srq && pair->verbs.state != IBV_QPS_ERR)
        events_add(&device_events, &pair->events)->device = (struct ibv_async_event){
            .element.qp = &pair->verbs, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED};
    pair->verbs.state = IBV_QPS_ERR;
    timer_cancel(&pair->retries);
    flush(pair);
}

static void give_up_sending(struct timer *timer)
{
    struct queue_pair *pair = CONTAINER_OF(timer, struct queue_pair, retries);

    complete(pair->verbs.send_cq, list_first(&pair->unacknowledged, struct work, link),
             IBV_WC_RETRY_EXC_ERR);
    enter_error_state(pair);
}

static void send_one(struct queue_pair *pair, const struct ibv_send_wr *request)
{
    struct client *client = pair->connection ? pair->connection->client : NULL;

    if (client && pair->verbs.state == IBV_QPS_RTS) {
        client_received(client, request);
        if (request->send_flags & IBV_SEND_SIGNALED)
            complete(pair->verbs.send_cq, work_new(pair, &pair->unacknowledged, request->wr_id),
                     IBV_WC_SUCCESS);
        return;
    }
    work_new(pair, &pair->unacknowledged, request->wr_id);
    if (pair->verbs.state == IBV_QPS_ERR)
        flush(pair);
    else if (pair->verbs.state == IBV_QPS_RTS && !timer_is_set(&pair->retries))
        timer_set(&pair->retries, SEND_GIVES_UP_NS, give_up_sending);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request,
                     UNUSED struct ibv_send_wr **rejected)
{
    for (; request; request = request->next)
        send_one((struct queue_pair *)qp, request);
    return 0;
}

static int post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request,
                        UNUSED struct ibv_recv_wr **rejected)
{
    struct queue_pair *pair = (struct queue_pair *)qp;

    if (qp->state == IBV_QPS_RESET || qp->srq)
        return EINVAL;
    for (; request; request = request->next) {
        struct work *work = work_new(pair, &pair->receives, request->wr_id);
        if (request->num_sge)
            work->buffer = *request->sg_list;
    }
    if (qp->state == IBV_QPS_ERR)
        flush(pair);
    return 0;
}

/* The clients send no IO, so these are never used. */
static int post_shared_receive(UNUSED struct ibv_srq *srq, UNUSED struct ibv_recv_wr *request,
                               UNUSED struct ibv_recv_wr **rejected)
{
    return 0;
}

void queue_pair_receive(struct queue_pair *pair, const void *message, size_t bytes,
                        uint32_t immediate)
{
    struct work *work = pair ? list_first(&pair->receives, struct work, link) : NULL;

    if (!work || pair->verbs.state < IBV_QPS_RTR)
        return;
    assert(bytes <= work->buffer.length);
    if (message)
        memcpy((void *)work->buffer.addr, message, bytes);
    work->completion.opcode = message ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    work->completion.byte_len = bytes;
    work->completion.imm_data = immediate;
    complete(pair->verbs.recv_cq, work, IBV_WC_SUCCESS);
}

static int poll_completions(struct ibv_cq *cq, int capacity, struct ibv_wc *completions)
{
    struct completion_queue *queue = (struct completion_queue *)cq;
    int count = 0;

    list_for_each (struct work, work, &queue->completions, link) {
        if (count == capacity)
            break;
        completions[count++] = work->completion;
        list_remove(&work->link);
        free(work);
    }
    queue->count -= count;
    return count;
}

static int arm(struct ibv_cq *cq, UNUSED int solicited_only)
{
    ((struct completion_queue *)cq)->is_armed = true;
    return 0;
}

void device_open(uint64_t command_ns)
{
    static struct ibv_device card = {.name = "simulated", .transport_type = IBV_TRANSPORT_IB};

    events_init(&device_events);
    fabric = (struct fabric){
        .command_ns = command_ns,
        .device = {.device = &card,
                   .async_fd = device_events.fd,
                   .num_comp_vectors = 1,
                   .ops = {.poll_cq = poll_completions,
                           .req_notify_cq = arm,
                           .post_send = post_send,
                           .post_recv = post_receive,
                           .post_srq_recv = post_shared_receive}},
    };
}

void device_close(void)
{
    events_destroy(&device_events);
}

int ibv_query_device(UNUSED struct ibv_context *context, struct ibv_device_attr *limits)
{
    enum {
        PLENTY = 1 << 18
    };

    *limits = (struct ibv_device_attr){.max_qp = PLENTY,
                                       .max_qp_wr = PLENTY,
                                       .max_cq = PLENTY,
                                       .max_cqe = PLENTY,
                                       .max_mr = PLENTY,
                                       .max_pd = PLENTY,
                                       .max_srq = PLENTY,
                                       .max_srq_wr = PLENTY,
                                       .max_sge = 16,
                                       .max_srq_sge = 16,
                                       .max_qp_rd_atom = 16,
                                       .max_qp_init_rd_atom = 16,
                                       .phys_port_cnt = 1};
    return 0;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): what ibv_query_gid_table() calls
ssize_t _ibv_query_gid_table(UNUSED struct ibv_context *context, struct ibv_gid_entry *entries,
                             UNUSED size_t capacity, UNUSED uint32_t flags, UNUSED size_t bytes)
{
    *entries = (struct ibv_gid_entry){.port_num = 1, .gid_type = IBV_GID_TYPE_ROCE_V2};
    return 1;
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

int ibv_get_async_event(UNUSED struct ibv_context *context, struct ibv_async_event *out)
{
    struct event *event = events_take(&device_events);

    if (!event)
        return -1;
    *out = event->device;
    free(event);
    return 0;
}

void ibv_ack_async_event(UNUSED struct ibv_async_event *event)
{
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = object_new(sizeof(*pd));

    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    object_free(pd);
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t bytes,
                                UNUSED uint64_t iova, UNUSED unsigned access)
{
    struct ibv_mr *region = object_new(sizeof(*region));

    *region = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = address, .length = bytes};
    return region;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *address, size_t bytes, int access)
{
    return ibv_reg_mr_iova2(pd, address, bytes, (uintptr_t)address, access);
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    object_free(region);
    return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, UNUSED struct ibv_srq_init_attr *attributes)
{
    struct ibv_srq *srq = object_new(sizeof(*srq));

    srq->context = pd->context;
    return srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    object_free(srq);
    return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct channel *channel = object_new(sizeof(*channel));

    events_init(&channel->events);
    channel->verbs = (struct ibv_comp_channel){.context = context, .fd = channel->events.fd};
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    events_destroy(&((struct channel *)channel)->events);
    object_free(channel);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, UNUSED void *user,
                             struct ibv_comp_channel *channel, UNUSED int vector)
{
    struct completion_queue *queue = object_new(sizeof(*queue));

    queue->verbs = (struct ibv_cq){.context = context, .channel = channel, .cqe = size};
    list_init(&queue->completions);
    list_init(&queue->events);
    return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    struct completion_queue *queue = (struct completion_queue *)cq;

    if (cq->channel)
        events_withdraw(&((struct channel *)cq->channel)->events, &queue->events);
    free_works(&queue->completions);
    object_free(queue);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user)
{
    struct event *event = events_take(&((struct channel *)channel)->events);

    if (!event)
        return -1;
    *cq = event->cq;
    *user = NULL;
    free(event);
    return 0;
}

void ibv_ack_cq_events(UNUSED struct ibv_cq *cq, UNUSED unsigned count)
{
}

static int compare_numbers(const void *a, const void *b)
{
    return (int)((const struct ibv_qp *)a)->qp_num - (int)((const struct ibv_qp *)b)->qp_num;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attributes)
{
    struct queue_pair *pair = object_new(sizeof(*pair));

    pair->verbs = (struct ibv_qp){.context = pd->context,
                                  .qp_context = attributes->qp_context,
                                  .pd = pd,
                                  .send_cq = attributes->send_cq,
                                  .recv_cq = attributes->recv_cq,
                                  .srq = attributes->srq,
                                  .qp_num = ++last_pair_number,
                                  .state = IBV_QPS_RESET,
                                  .qp_type = attributes->qp_type};
    list_init(&pair->receives);
    list_init(&pair->unacknowledged);
    list_init(&pair->events);
    tsearch(pair, &pairs_by_number, compare_numbers);
    fabric.queue_pairs++;
    run_command();
    return &pair->verbs;
}

static bool is_legal(enum ibv_qp_state from, enum ibv_qp_state to)
{
    if (to == from)
        return to != IBV_QPS_RTR;
    return to == IBV_QPS_ERR || (to == from + 1 && to <= IBV_QPS_RTS);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    run_command();
    enum ibv_qp_state to = mask & IBV_QP_STATE ? attributes->qp_state : qp->state;

    if (!is_legal(qp->state, to))
        return EINVAL;
    if (to == IBV_QPS_ERR)
        enter_error_state((struct queue_pair *)qp);
    qp->state = to;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct queue_pair *pair = (struct queue_pair *)qp;

    run_command();
    if (pair->connection)
        pair->connection->pair = NULL;
    timer_cancel(&pair->retries);
    events_withdraw(&device_events, &pair->events);
    free_works(&pair->receives);
    free_works(&pair->unacknowledged);
    tdelete(pair, &pairs_by_number, compare_numbers);
    fabric.queue_pairs--;
    object_free(pair);
    return 0;
}

struct queue_pair *queue_pair_connect(uint32_t number, struct connection_id *connection)
{
    struct queue_pair **found =
        tfind(&(struct ibv_qp){.qp_num = number}, &pairs_by_number, compare_numbers);

    assert(found);
    (*found)->connection = connection;
    return *found;
}

void queue_pair_forget_connection(struct queue_pair *pair)
{
    if (pair)
        pair->connection = NULL;
}
