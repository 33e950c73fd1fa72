/* How each provider sizes its queues. A function changes the sizes that were asked for into those
 * that the provider reports, and returns the bytes that the queue keeps in memory. */
#pragma once

#include <infiniband/verbs.h>

struct rings {
    const char *name;
    size_t (*sends)(struct ibv_qp_cap *capacity);
    size_t (*receives)(struct ibv_qp_cap *capacity);
    size_t (*shared_receives)(struct ibv_srq_attr *capacity); /* NULL if the card has no SRQ */
    size_t (*completions)(int *entries);
};

/* Returns NULL for an unknown name. */
const struct rings *rings_find(const char *name);
