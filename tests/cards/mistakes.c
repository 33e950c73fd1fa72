/* Makes one mistake on a queue pair of rxe0, to show that the simulated card notices it. It prints
 * what the last post returned, and whether a request then failed.
 * Usage: card-mistakes MISTAKE */
#include <assert.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/macros.h"

enum {
    ENTRIES = 8,
    IPV4_GID = 1,
};

static char memory[4096];
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct ibv_sge buffer;
static int posted;
static bool has_failed;

static struct ibv_context *open_rxe0(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;

    for (size_t i = 0; devices && devices[i]; i++) {
        if (strcmp(ibv_get_device_name(devices[i]), "rxe0") == 0)
            context = ibv_open_device(devices[i]);
    }
    ibv_free_device_list(devices);
    assert(context);
    return context;
}

static void make_queue_pair(int cq_entries, struct ibv_srq *srq)
{
    cq = ibv_create_cq(pd->context, cq_entries, NULL, NULL, 0);
    assert(cq);
    qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC,
                                                      .send_cq = cq,
                                                      .recv_cq = cq,
                                                      .srq = srq,
                                                      .cap = {ENTRIES, ENTRIES, 1, 1, 0}});
    assert(qp);
}

static int connect_to_itself(uint8_t read_depth)
{
    struct ibv_qp_attr to = {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                             .port_num = 1,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = qp->qp_num,
                             .max_rd_atomic = read_depth,
                             .ah_attr = {.is_global = 1, .port_num = 1}};
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    int r = ibv_query_gid(pd->context, 1, IPV4_GID, &to.ah_attr.grh.dgid);

    to.ah_attr.grh.sgid_index = IPV4_GID;
    to.ah_attr.grh.hop_limit = 1;
    for (to.qp_state = IBV_QPS_INIT; r == 0 && to.qp_state <= IBV_QPS_RTS; to.qp_state++)
        r = ibv_modify_qp(qp, &to, IBV_QP_STATE | masks[to.qp_state]);
    return r;
}

static void make_connected_pair(int cq_entries, struct ibv_srq *srq)
{
    make_queue_pair(cq_entries, srq);
    int r = connect_to_itself(1);
    assert(r == 0);
}

static struct ibv_send_wr request(enum ibv_wr_opcode opcode, int sges, unsigned flags)
{
    return (struct ibv_send_wr){.opcode = opcode,
                                .sg_list = &buffer,
                                .num_sge = sges,
                                .send_flags = flags,
                                .wr.rdma = {buffer.addr, buffer.lkey}};
}

static void post(struct ibv_send_wr work)
{
    struct ibv_send_wr *rejected;

    posted = ibv_post_send(qp, &work, &rejected);
}

static void await_completions(int count)
{
    struct ibv_wc completion;

    while (!posted && count > 0 && !has_failed) {
        int found = ibv_poll_cq(cq, 1, &completion);
        has_failed = found && completion.status;
        count -= found;
    }
}

static void send_unconnected(void)
{
    make_queue_pair(ENTRIES, NULL);
    post(request(IBV_WR_SEND, 0, 0));
}

static void send_after_error(void)
{
    make_queue_pair(ENTRIES, NULL);
    ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    post(request(IBV_WR_SEND, 0, 0));
    await_completions(1);
}

static void send_with_invalidation(void)
{
    make_connected_pair(ENTRIES, NULL);
    post(request(IBV_WR_SEND_WITH_INV, 0, 0));
}

static void empty_write_after_data(void)
{
    struct ibv_send_wr data = request(IBV_WR_RDMA_WRITE, 1, 0);
    struct ibv_send_wr empty = request(IBV_WR_RDMA_WRITE, 0, IBV_SEND_SIGNALED);

    make_connected_pair(ENTRIES, NULL);
    data.next = &empty;
    post(data);
    await_completions(1);
}

static void empty_shared_receive(void)
{
    struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {ENTRIES, 1, 0}});
    struct ibv_recv_wr *rejected;

    if (!srq) {
        posted = errno;
        return;
    }
    make_connected_pair(ENTRIES, srq);
    ibv_post_srq_recv(srq, &(struct ibv_recv_wr){.sg_list = &buffer}, &rejected);
    post(request(IBV_WR_RDMA_WRITE_WITH_IMM, 0, 0));
    await_completions(1);
}

static void read_into_local_memory(void)
{
    struct ibv_mr *local = ibv_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);

    assert(local);
    buffer.lkey = local->lkey;
    make_queue_pair(ENTRIES, NULL);
    post(request(IBV_WR_RDMA_READ, 1, 0));
}

static void never_signal(int cq_entries)
{
    make_connected_pair(cq_entries, NULL);
    for (int i = 0; i <= ENTRIES; i++)
        post(request(IBV_WR_RDMA_WRITE, 1, 0));
}

static void fill_send_queue(void)
{
    never_signal(ENTRIES);
}

static void small_cq(void)
{
    never_signal(ENTRIES - 1);
}

static void many_reads(void)
{
    make_queue_pair(ENTRIES, NULL);
    posted = connect_to_itself(64);
}

#define MISTAKE(function) #function, function
static const struct {
    const char *name;
    void (*make)(void);
} mistakes[] = {
    {MISTAKE(send_unconnected)},
    {MISTAKE(send_after_error)},
    {MISTAKE(send_with_invalidation)},
    {MISTAKE(empty_write_after_data)},
    {MISTAKE(empty_shared_receive)},
    {MISTAKE(read_into_local_memory)},
    {MISTAKE(fill_send_queue)},
    {MISTAKE(small_cq)},
    {MISTAKE(many_reads)},
};

int main(int argc, char **argv)
{
    pd = ibv_alloc_pd(open_rxe0());
    assert(pd);
    struct ibv_mr *region =
        ibv_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    assert(region);
    buffer = (struct ibv_sge){(uintptr_t)memory, 16, region->lkey};

    for (size_t i = 0; argc == 2 && i < ARRAY_COUNT(mistakes); i++) {
        if (strcmp(argv[1], mistakes[i].name) == 0) {
            mistakes[i].make();
            printf("%d %s\n", posted, has_failed ? "failed" : "fine");
            return 0;
        }
    }
    fprintf(stderr, "usage: card-mistakes MISTAKE\n");
    return 2;
}
