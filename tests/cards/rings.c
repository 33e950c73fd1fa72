/* The functions named here are in providers/ of rdma-core 44 or, for cxgb4 and siw, in
 * drivers/infiniband/ of Linux 6.12. */
#include "tests/cards/rings.h"

#include <string.h>

#include "common/macros.h"

static size_t power_of_two(size_t least)
{
    size_t power = 1;

    while (power < least)
        power *= 2;
    return power;
}

static size_t pages(size_t bytes)
{
    size_t page_bytes = sysconf(_SC_PAGESIZE);

    return roundup(bytes, page_bytes);
}

/* mlx5_calc_sq_size(). Every entry has room for the 192 bytes that bind a window. */
static size_t mlx5_sends(struct ibv_qp_cap *capacity)
{
    const size_t header = 192, inline_header = 4;
    size_t inlined = capacity->max_inline_data ? capacity->max_inline_data + inline_header : 0;
    size_t entry = roundup(header + MAX(16 * (size_t)capacity->max_send_sge, inlined), 64);
    size_t bytes = power_of_two(capacity->max_send_wr * entry);

    capacity->max_inline_data = MAX(entry - header, inline_header) - inline_header;
    capacity->max_send_wr = bytes / entry;
    return bytes;
}

/* mlx5_calc_rq_size(). Both rings share one buffer, so only one of them is rounded to pages. */
static size_t mlx5_receives(struct ibv_qp_cap *capacity)
{
    size_t entry = power_of_two(16 * (size_t)MAX(capacity->max_recv_sge, 1));

    if (!capacity->max_recv_wr)
        return 0;
    size_t bytes = MAX(power_of_two(capacity->max_recv_wr) * entry, 64);
    capacity->max_recv_wr = bytes / entry;
    capacity->max_recv_sge = entry / 16;
    return pages(bytes);
}

/* mlx5_alloc_srq_buf(), which doubles the ring to have spare entries for page faults. */
static size_t mlx5_shared_receives(struct ibv_srq_attr *capacity)
{
    size_t entry = power_of_two(MAX(16 + 16 * (size_t)capacity->max_sge, 32));
    size_t entries = power_of_two(2 * (size_t)capacity->max_wr + 1);

    capacity->max_wr = power_of_two(capacity->max_wr + 1) - 1;
    return pages(entries * entry);
}

/* create_cq() */
static size_t mlx5_completions(int *entries)
{
    *entries = power_of_two(*entries + 1) - 1;
    return pages((*entries + 1) * 64UL);
}

/* irdma_get_wqe_shift(): how many quanta of 32 bytes an entry takes. */
static size_t irdma_quanta(unsigned sges, unsigned inline_bytes)
{
    if (sges <= 1 && inline_bytes <= 8)
        return 1;
    if (sges < 4 && inline_bytes <= 39)
        return 2;
    return sges < 8 && inline_bytes <= 101 ? 4 : 8;
}

static size_t irdma_ring(uint32_t *entries, size_t quanta, size_t reserved)
{
    size_t depth = MAX(power_of_two(*entries * quanta + reserved), 8 * quanta);

    *entries = (depth - reserved) / quanta;
    return pages(depth * 32);
}

/* irdma_ucreate_qp() and irdma_vmapped_qp(). The doorbell's shadow takes one more page. */
static size_t irdma_sends(struct ibv_qp_cap *capacity)
{
    size_t quanta = irdma_quanta(capacity->max_send_sge + 1, capacity->max_inline_data);

    return irdma_ring(&capacity->max_send_wr, quanta, 258) + pages(64);
}

static size_t irdma_receives(struct ibv_qp_cap *capacity)
{
    return irdma_ring(&capacity->max_recv_wr, irdma_quanta(capacity->max_recv_sge, 0), 1);
}

/* get_cq_size() and ucreate_cq() */
static size_t irdma_completions(int *entries)
{
    return pages(2 * (*entries + 1UL) * 32) + pages(64);
}

/* bnxt_re_alloc_queues(), with entries of a fixed size. Each has 16 more bytes for its PSNs. */
static size_t bnxt_re_sends(struct ibv_qp_cap *capacity)
{
    if (capacity->max_inline_data)
        capacity->max_inline_data = 96;
    return pages(power_of_two(capacity->max_send_wr + 1 + 128) * (128 + 16));
}

static size_t bnxt_re_receives(struct ibv_qp_cap *capacity)
{
    return pages(power_of_two(capacity->max_recv_wr + 1) * 128);
}

/* bnxt_re_srq_alloc_queue() */
static size_t bnxt_re_shared_receives(struct ibv_srq_attr *capacity)
{
    return pages(power_of_two(capacity->max_wr + 1) * 128);
}

/* bnxt_re_create_cq() */
static size_t bnxt_re_completions(int *entries)
{
    return pages(power_of_two(*entries + 1) * 32);
}

/* c4iw_create_qp(). A ring has one entry that stays free, and one for its status. */
static size_t cxgb4_sends(struct ibv_qp_cap *capacity)
{
    capacity->max_send_wr = MAX(capacity->max_send_wr, 7);
    capacity->max_inline_data = 280;
    return pages((capacity->max_send_wr + 2UL) * 320 + 128);
}

static size_t cxgb4_receives(struct ibv_qp_cap *capacity)
{
    capacity->max_recv_wr = MAX(capacity->max_recv_wr, 7);
    return pages((capacity->max_recv_wr + 2UL) * 128);
}

/* c4iw_create_srq() */
static size_t cxgb4_shared_receives(struct ibv_srq_attr *capacity)
{
    return pages((power_of_two(MAX(capacity->max_wr + 1, 16)) + 1) * 128);
}

/* c4iw_create_cq() */
static size_t cxgb4_completions(int *entries)
{
    size_t rounded = roundup(*entries + 2UL, 16);

    *entries = rounded - 2;
    return pages(MAX(MIN(2 * rounded, 65520), 64) * 64);
}

/* siw_create_qp() */
static size_t siw_sends(struct ibv_qp_cap *capacity)
{
    return pages(power_of_two(capacity->max_send_wr) * 120);
}

static size_t siw_receives(struct ibv_qp_cap *capacity)
{
    return capacity->max_recv_wr ? pages(power_of_two(capacity->max_recv_wr) * 112) : 0;
}

/* siw_create_srq() */
static size_t siw_shared_receives(struct ibv_srq_attr *capacity)
{
    return pages(power_of_two(capacity->max_wr) * 112);
}

/* siw_create_cq() */
static size_t siw_completions(int *entries)
{
    *entries = power_of_two(*entries);
    return pages(*entries * 32UL + 8);
}

static const struct rings providers[] = {
    {"mlx5", mlx5_sends, mlx5_receives, mlx5_shared_receives, mlx5_completions},
    {"irdma", irdma_sends, irdma_receives, NULL, irdma_completions},
    {"bnxt_re", bnxt_re_sends, bnxt_re_receives, bnxt_re_shared_receives, bnxt_re_completions},
    {"cxgb4", cxgb4_sends, cxgb4_receives, cxgb4_shared_receives, cxgb4_completions},
    {"siw", siw_sends, siw_receives, siw_shared_receives, siw_completions},
};

const struct rings *rings_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(providers); i++) {
        if (strcmp(name, providers[i].name) == 0)
            return &providers[i];
    }
    return NULL;
}
