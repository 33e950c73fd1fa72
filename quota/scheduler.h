/* Decides when IO may run, over the hierarchy of pool, tenant and volume, in the manner of mClock.
 *
 * Nothing passes a limit. Within the limits, whatever is due under a reservation goes first, and
 * the rest of the pool's capacity is split by weight: between tenants, and then between a tenant's
 * volumes. A tenant's limits span the pools; its reservation and weight hold in each.
 *
 * The caller serialises all calls but qos_admit(). Only adding a volume allocates. */
#pragma once

#include "common/list.h"
#include "quota/limiter.h"
#include "quota/tournament.h"

#define QOS_NEVER TOURNAMENT_ABSENT

struct qos_request {
    struct list link;
    enum qos_lane lane;
    uint32_t bytes; /* 0 for what is charged only as an operation */
};

/* All fields below are private. */

/* The members that may run, by the turn that their weight gives them and by when they are due. */
struct qos_ranking {
    struct tournament by_turn, by_due;
    int64_t turn; /* virtual time: the cost that a member of weight 1 would have been given */
};

struct qos_group {
    struct qos_member **members; /* by slot */
    size_t count;
    struct qos_ranking rankings[QOS_LANE_COUNT]; /* a pool needs only the first */
    struct tournament parked;                    /* by when a limit lets them go on */
    int64_t reserved_run_ns; /* what reservations may take before a weight has to have a turn */
};

/* A tenant in a pool, or a volume in a tenant. */
struct qos_member {
    uint32_t slot, weight, turn_remainder;
    uint8_t open_lanes;
    uint8_t ranked_lanes; /* with `is_parked`, where the group's tournaments have it */
    bool is_parked;
    atomic_bool is_held;
    size_t waiting;
    int64_t turns[QOS_LANE_COUNT], due_ns;
    int64_t gates_ns[QOS_SCOPE_COUNT];
    uint64_t reserved_paces[QOS_UNIT_COUNT], reservation[QOS_UNIT_COUNT];
};

struct qos_pool {
    atomic_bool is_held, has_capacity;
    _Atomic uint64_t paces[QOS_LANE_COUNT][QOS_UNIT_COUNT];
    struct bucket time;
    struct qos_capacity capacity;
    struct qos_group shares;
};

struct qos_tenant {
    struct limiter limiter;
    struct qos settings;
    struct list shares;
};

struct qos_share {
    struct qos_member member;
    struct qos_pool *pool;
    struct qos_tenant *tenant;
    uint8_t closed_lanes;
    struct qos_group volumes;
    struct list link;
};

struct qos_volume {
    struct qos_share *share;
    struct list queues[QOS_LANE_COUNT];
    enum qos_lane last_reserved_lane;
    struct qos_member member;
    struct limiter limiter;
};

/* hierarchy.c. A pool starts zeroed. It and a tenant hold no memory once their volumes are gone. */

void qos_tenant_init(struct qos_tenant *tenant);
int qos_volume_add(struct qos_volume *volume, struct qos_pool *pool, struct qos_tenant *tenant,
                   int64_t now_ns);

/* None of its requests may be waiting. */
void qos_volume_remove(struct qos_volume *volume, int64_t now_ns);

/* These take resolved settings, and apply to waiting requests too. */
void qos_pool_configure(struct qos_pool *pool, const struct qos_capacity *capacity, int64_t now_ns);
void qos_tenant_configure(struct qos_tenant *tenant, const struct qos *qos, int64_t now_ns);
void qos_volume_configure(struct qos_volume *volume, const struct qos *qos, int64_t now_ns);

/* scheduler.c */

/* From any thread, at any time. Charges the request and returns true if it has nothing to wait for.
 * Otherwise it has to be queued. */
bool qos_admit(struct qos_volume *volume, const struct qos_request *request, int64_t now_ns);

void qos_enqueue(struct qos_volume *volume, struct qos_request *request, int64_t now_ns);
void qos_withdraw(struct qos_volume *volume, struct qos_request *request, int64_t now_ns);

/* Charges and returns the next request that may run. Without one, it gives the time to ask again,
 * or QOS_NEVER. After any other serialised call, ask until there is none. */
struct qos_request *qos_next(struct qos_pool *pool, int64_t now_ns, int64_t *again_ns);

static inline struct qos_pool *qos_pool_of(const struct qos_volume *volume)
{
    return volume->share->pool;
}
