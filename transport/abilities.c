#include "transport/abilities.h"

#include <stdio.h>

#include "common/macros.h"
#include "common/pci_vendors.h"
#include "transport/verbs.h"

enum {
    PROBE_ENTRIES = 16,
    MAX_GIDS_TRIED = 8,
    LONGEST_RNR_PAUSE = 0, /* 655 ms */
    ACK_TIMEOUT = 18,      /* 1 s */
};

struct probe {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
};

static int probe_init(struct probe *probe, struct ibv_context *context)
{
    probe->pd = ibv_alloc_pd(context);
    if (!probe->pd)
        return verbs_errno();
    probe->cq = ibv_create_cq(context, 2 * PROBE_ENTRIES, NULL, NULL, 0);
    if (!probe->cq)
        return verbs_errno();
    struct ibv_qp_init_attr attributes = {
        .qp_type = IBV_QPT_RC,
        .send_cq = probe->cq,
        .recv_cq = probe->cq,
        .cap = {.max_send_wr = PROBE_ENTRIES - 1,
                .max_recv_wr = 1,
                .max_send_sge = 1,
                .max_recv_sge = 1},
    };
    probe->qp = ibv_create_qp(probe->pd, &attributes);
    return probe->qp ? 0 : verbs_errno();
}

static void probe_done(struct probe *probe)
{
    if (probe->qp)
        ibv_destroy_qp(probe->qp);
    if (probe->cq)
        ibv_destroy_cq(probe->cq);
    if (probe->pd)
        ibv_dealloc_pd(probe->pd);
}

static bool can_share_receives(struct ibv_pd *pd, const struct ibv_device_attr *limits)
{
    struct ibv_srq_init_attr attributes = {.attr = {.max_wr = PROBE_ENTRIES, .max_sge = 1}};
    struct ibv_srq *srq = limits->max_srq ? ibv_create_srq(pd, &attributes) : NULL;

    if (srq)
        ibv_destroy_srq(srq);
    return srq != NULL;
}

static bool has_windows(struct ibv_pd *pd)
{
    struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);

    if (window)
        ibv_dealloc_mw(window);
    return window != NULL;
}

static bool connect_to_itself(struct ibv_qp *qp, const struct ibv_gid_entry *gid)
{
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = gid->port_num};
    struct ibv_qp_attr ready_to_receive = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = qp->qp_num,
        .min_rnr_timer = LONGEST_RNR_PAUSE,
        .ah_attr = {.grh = {.dgid = gid->gid, .sgid_index = gid->gid_index, .hop_limit = 1},
                    .is_global = 1,
                    .port_num = gid->port_num},
    };
    struct ibv_qp_attr ready_to_send = {.qp_state = IBV_QPS_RTS,
                                        .timeout = ACK_TIMEOUT,
                                        .retry_cnt = VERBS_ENDLESS_RETRIES,
                                        .rnr_retry = VERBS_ENDLESS_RETRIES};

    return !ibv_modify_qp(qp, &init,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
           !ibv_modify_qp(qp, &ready_to_receive,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
           !ibv_modify_qp(qp, &ready_to_send,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Some libraries refuse every work request until the queue pair is connected. It gets no receive,
 * so the first SEND holds up all that follows, and nothing is carried out. The GIDs of IP addresses
 * come last in the table, and are the likeliest to have a route. */
static bool connect_probe(struct ibv_qp *qp, const struct ibv_device_attr *limits)
{
    size_t room = (size_t)MAX(limits->phys_port_cnt, 1) * (UINT8_MAX + 1);
    struct ibv_gid_entry *gids = calloc(room, sizeof(*gids));
    ssize_t count = gids ? ibv_query_gid_table(qp->context, gids, room, 0) : 0;
    bool is_connected = false;

    for (ssize_t i = count - 1; !is_connected && i >= MAX(count - MAX_GIDS_TRIED, 0); i--)
        is_connected = connect_to_itself(qp, &gids[i]);
    free(gids);
    return is_connected;
}

/* An iWARP queue pair cannot be connected without a peer, but takes work requests while idle. */
static bool make_idle(struct ibv_qp *qp)
{
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};

    return !ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

/* Libraries disagree about the sign of their errors. Other errors than these are about the state of
 * the queue pair, and mean that the opcode has passed. */
static bool refuses(struct ibv_qp *qp, enum ibv_wr_opcode opcode)
{
    struct ibv_sge nothing = {0};
    struct ibv_send_wr *rejected, work = {.opcode = opcode, .sg_list = &nothing};
    int code = abs(ibv_post_send(qp, &work, &rejected));

    return code == EINVAL || code == EOPNOTSUPP;
}

/* If not even a plain SEND can be tried, the device is taken to do what the standard says. */
static void try_opcodes(struct ibv_qp *qp, struct device_abilities *abilities)
{
    bool is_ready = abilities->is_iwarp ? make_idle(qp) : connect_probe(qp, &abilities->limits);
    bool can_try = is_ready && !refuses(qp, IBV_WR_SEND);

    abilities->invalidates = !can_try || !refuses(qp, IBV_WR_SEND_WITH_INV);
    abilities->writes_with_immediate =
        can_try ? !refuses(qp, IBV_WR_RDMA_WRITE_WITH_IMM) : !abilities->is_iwarp;
    abilities->changes_keys &= can_try ? !refuses(qp, IBV_WR_SEND_WITH_IMM) : !abilities->is_iwarp;
}

int device_probe(struct ibv_context *context, struct device_abilities *found)
{
    AUTO(probe_done) struct probe probe = {0};

    *found = (struct device_abilities){.is_iwarp =
                                           context->device->transport_type == IBV_TRANSPORT_IWARP};
    snprintf(found->name, sizeof(found->name), "%s", ibv_get_device_name(context->device));
    int r = probe_init(&probe, context) ?: -ibv_query_device(context, &found->limits);
    if (r < 0)
        return r;
    found->shares_receives = can_share_receives(probe.pd, &found->limits);
    found->changes_keys = has_windows(probe.pd);
    /* In rdma-core 47 to 49, such a request is sent with the length of the one before it. That
     * would show only on the wire, and a library does not tell its version. */
    found->posts_empty_apart = found->limits.vendor_id == VENDOR_BROADCOM;
    try_opcodes(probe.qp, found);
    return 0;
}

int address_probe(const struct rtrs_address *address, struct device_abilities *abilities)
{
    struct rdma_cm_id *id = address_bind_any_port(address);
    int r = id ? device_probe(id->verbs, abilities) : -EADDRNOTAVAIL;

    cm_id_free(id);
    return r;
}

const struct shortcoming only_fused_reads = {
    "cannot invalidate a host's keys, so it serves only hosts that use fused reads",
    "for other hosts, use NVMe or upgrade this node's rdma-core; Broadcom's cards need version 47",
};

const struct shortcoming *rtrs_unfitness(const struct device_abilities *abilities,
                                         enum rtrs_keys keys)
{
    static const struct shortcoming no_immediates = {
        "cannot write with immediate data",
        "serve NVMe on that port instead, or use another card for RNBD",
    };
    static const struct shortcoming no_windows = {
        "lacks memory windows or cannot send with immediate data, which keys=per-io needs",
        "leave out keys=per-io for that port",
    };

    if (!abilities->writes_with_immediate)
        return &no_immediates;
    return keys == RTRS_KEYS_PER_IO && !abilities->changes_keys ? &no_windows : NULL;
}

const struct shortcoming *nvme_rdma_unfitness(const struct device_abilities *abilities)
{
    static const struct shortcoming no_reads = {
        "cannot read a host's memory, or cannot receive into two buffers",
        "use another card for NVMe",
    };
    const struct ibv_device_attr *limits = &abilities->limits;

    return limits->max_qp_init_rd_atom < 1 || limits->max_sge < 2 ? &no_reads : NULL;
}
