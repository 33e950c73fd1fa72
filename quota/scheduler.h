/* Decides when IO may run, over the hierarchy of pool, tenant and volume, in the manner of mClock.
 *
 * No IO exceeds a limit. Within the limits, whatever is due under a reservation goes first, and the
 * rest of the pool's capacity is split by weight: between tenants, and then between a tenant's
 * volumes. A tenant's limits apply to all pools together; its reservation and weight apply in each
 * pool separately. A tenant's place in one pool is called a share.
 *
 * The caller serialises all calls but qos_admit(). Only adding a volume allocates. */
#pragma once

#include "common/list.h"
#include "quota/limiter.h"
#include "quota/tournament.h"
#include "quota/window.h"

#define QOS_NEVER TOURNAMENT_ABSENT

struct qos_request {
    struct list link;
    enum qos_lane lane;
    uint32_t bytes; /* 0 for what is charged only as an operation */

    /* For its tenant's window, which may let a large request pass in several slices. */
    uint32_t done_bytes; /* the caller's: how much earlier slices have moved */
    uint32_t cost : 31;  /* of the slice that is under way; 0 if that is not counted */
    uint32_t has_waited : 1;
    int64_t since_ns;
};

/* The bytes that the request may move now. */
static inline uint32_t qos_slice_bytes(const struct qos_request *request)
{
    return request->cost ? (uint32_t)request->cost - WINDOW_OPERATION_COST
                         : request->bytes - request->done_bytes;
}

/* All fields below are private. */

/* The members that may run, ranked in two ways: by their turn, which follows from their weight, and
 * by when their reservation is due. */
struct qos_ranking {
    struct tournament by_turn, by_due;
    int64_t turn; /* virtual time: the cost that a member of weight 1 would have been given */
};

struct qos_group {
    struct qos_member **members; /* by slot */
    size_t count;
    struct qos_ranking rankings[QOS_LANE_COUNT]; /* a pool needs only the first */
    struct tournament parked;         /* members that a limit holds back, by when they may go on */
    struct tournament by_window_turn; /* volumes that wait for their tenant's window */
    /* The time that reservations may still use before some IO has to be chosen by weight. */
    int64_t reserved_run_ns;
};

/* A tenant in a pool, or a volume in a tenant. */
struct qos_member {
    uint32_t slot, weight, turn_remainder;
    uint8_t open_lanes;
    uint8_t ranked_lanes; /* with `is_parked`: which of the group's tournaments hold it */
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
    struct bucket time, background;
    struct qos_capacity capacity;
    struct qos_group shares;
    struct window_pool window;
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
    struct window_share window;
};

struct qos_volume {
    struct qos_share *share;
    struct list queues[QOS_LANE_COUNT];
    enum qos_lane last_reserved_lane;
    struct qos_member member;
    struct limiter limiter;
    struct window_volume window;
};

/* hierarchy.c. A pool or a tenant holds no memory once their volumes are gone. */

void qos_pool_init(struct qos_pool *pool);
void qos_tenant_init(struct qos_tenant *tenant);
int qos_volume_add(struct qos_volume *volume, struct qos_pool *pool, struct qos_tenant *tenant,
                   int64_t now_ns);

/* None of the volume's requests may be waiting. */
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

/* Charges and returns the next request that may run. If there is none, it returns NULL and sets
 * `again_ns` to the time to ask again, or to QOS_NEVER. After any other serialised call, call this
 * until it returns NULL. */
struct qos_request *qos_next(struct qos_pool *pool, int64_t now_ns, int64_t *again_ns);

static inline struct qos_pool *qos_pool_of(const struct qos_volume *volume)
{
    return volume->share->pool;
}

/* From any thread. Whether window_review() has to come before the volume's next IO. */
static inline bool window_needs_review(const struct qos_volume *volume, int64_t now_ns)
{
    return now_ns >= RELAXED_LOAD(&volume->share->window.check_in_ns) ||
           now_ns >= RELAXED_LOAD(&qos_pool_of(volume)->window.review_ns);
}
