/* Private to the scheduler: keeps each member's place in the tournaments of its group. */
#pragma once

#include "quota/scheduler.h"

#define GATE_UNKNOWN INT64_MIN

static inline struct qos_share *share_at(const struct qos_pool *pool, size_t slot)
{
    return CONTAINER_OF(pool->shares.members[slot], struct qos_share, member);
}

static inline struct qos_volume *volume_at(const struct qos_share *share, size_t slot)
{
    return CONTAINER_OF(share->volumes.members[slot], struct qos_volume, member);
}

static inline bool has_reservation(const struct qos_member *member)
{
    return member->reserved_paces[QOS_OPERATIONS] | member->reserved_paces[QOS_BYTES];
}

/* scheduler.c. The time that the request takes of the pool's capacity; 0 without a capacity. */
int64_t pool_cost_ns(const struct qos_pool *pool, const struct qos_request *request);

/* Both bring the group's tournaments up to date with the member. After placing a volume, place its
 * share too. */
void place_volume(struct qos_volume *volume, int64_t now_ns);
void place_share(struct qos_share *share, int64_t now_ns);

/* window.c. The same for the volume's place at its tenant's window. */
void place_at_window(struct qos_volume *volume);

/* Notes which of the share's volumes have had no answer from the store for too long. */
void window_find_stalls(struct qos_share *share, int64_t now_ns);

/* window_review.c */
void window_pool_init(struct window_pool *pool);
void window_share_init(struct window_share *share);
void window_review_soon(struct window_pool *pool, int64_t now_ns);
