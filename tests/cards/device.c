/* What the card says of itself, and its domains, regions and windows. */
#include <errno.h>
#include <string.h>

#include "tests/cards/card.h"

#undef ibv_reg_mr

enum {
    WINDOW_FLAGS =
        IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
};

struct ibv_context_ops soft_ops;
static const char *only_device;

__attribute__((constructor)) static void start(void)
{
    only_device = getenv("CARD_DEVICE");
    profile_read(getenv("CARD_PROFILE") ?: "");
    report_open(getenv("CARD_REPORT") ?: "card");
}

bool is_card(const struct ibv_device *device)
{
    return !only_device || strcmp(device->name, only_device) == 0;
}

EXPORTED struct ibv_device **ibv_get_device_list(int *count)
{
    struct ibv_device **devices = SOFT(ibv_get_device_list)(count);

    for (size_t i = 0; devices && devices[i]; i++) {
        if (card.iwarp && is_card(devices[i])) {
            devices[i]->node_type = IBV_NODE_RNIC;
            devices[i]->transport_type = IBV_TRANSPORT_IWARP;
        }
    }
    return devices;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    if (!card.has_alloc_mw) {
        report(REFUSED, "a memory window");
        errno = EOPNOTSUPP;
        return NULL;
    }
    struct ibv_mw *window = soft_ops.alloc_mw(pd, type);
    if (window)
        object_add((struct object){.kind = COUNT_MW, .verbs = window});
    return window;
}

static int dealloc_mw(struct ibv_mw *window)
{
    object_forget(window);
    return check_freed(soft_ops.dealloc_mw(window), "a memory window");
}

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = SOFT(ibv_open_device)(device);

    if (!context || !is_card(device))
        return context;
    objects_lock();
    if (!soft_ops.post_send)
        soft_ops = context->ops;
    objects_unlock();
    context->ops.alloc_mw = alloc_mw;
    context->ops.dealloc_mw = dealloc_mw;
    post_install(&context->ops);
    return context;
}

EXPORTED int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    int r = SOFT(ibv_query_device)(context, limits);

    if (r || !is_card(context->device))
        return r;
    limits->vendor_id = card.vendor_id;
    limits->max_qp_wr = card.max_qp_wr;
    limits->max_cqe = card.max_cqe;
    limits->max_sge = MIN(card.max_sge, card.max_recv_sge);
    limits->max_sge_rd = card.max_sge_rd;
    limits->max_qp_rd_atom = card.max_qp_rd_atom;
    limits->max_qp_init_rd_atom = card.max_qp_init_rd_atom;
    limits->max_srq_wr = card.max_srq_wr;
    limits->max_srq_sge = card.max_srq_sge;
    if (!card.max_srq_wr)
        limits->max_srq = 0;
    if (!card.claims_windows) {
        limits->device_cap_flags &= ~WINDOW_FLAGS;
        limits->max_mw = 0;
    }
    if (card.iwarp)
        limits->device_cap_flags &= ~IBV_DEVICE_RC_RNR_NAK_GEN;
    return 0;
}

int check_freed(int error, const char *what)
{
    if (error == EBUSY)
        report(VIOLATION, "%s was freed while it was in use", what);
    return error;
}

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = SOFT(ibv_alloc_pd)(context);

    if (pd && is_card(context->device))
        object_add((struct object){.kind = COUNT_PD, .verbs = pd});
    return pd;
}

EXPORTED int ibv_dealloc_pd(struct ibv_pd *pd)
{
    object_forget(pd);
    return check_freed(SOFT(ibv_dealloc_pd)(pd), "a PD");
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t bytes,
                                         uint64_t iova, unsigned access)
{
    struct ibv_mr *region =
        HIDDEN(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, address, bytes, iova, access);

    if (!region || !is_card(pd->context->device))
        return region;
    object_add((struct object){.kind = COUNT_MR, .verbs = region, .access = access});
    if (access & IBV_ACCESS_REMOTE_WRITE)
        report(EXPOSED, "%zu %zu", (size_t)address, bytes);
    return region;
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t bytes, int access)
{
    return ibv_reg_mr_iova2(pd, address, bytes, (uintptr_t)address, access);
}

EXPORTED int ibv_dereg_mr(struct ibv_mr *region)
{
    object_forget(region);
    return check_freed(SOFT(ibv_dereg_mr)(region), "a memory region");
}
