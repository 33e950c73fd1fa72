/* Choosing the next request, and charging it. */
#include <assert.h>

#include "quota/placement.h"

/* After IO has had to wait, its reservation catches up by at most this much. */
#define CATCH_UP_NS ((int64_t)NS_PER_SECOND)

/* A client that pauses for a moment, as when it waits for a CPU, loses nothing of its share. */
#define SAVED_TURNS_NS LIMITER_SLACK_NS

/* Even where the whole capacity is reserved, IO that is chosen by weight gets a hundredth, so that
 * nothing starves. */
enum {
    RESERVED_PER_SPARE = 100
};

enum {
    CACHE_LINE_BYTES = 64
};

struct choice {
    struct qos_share *share;
    struct qos_volume *volume;
    enum qos_lane lane;
    bool share_is_due, volume_is_due;
    bool is_extra; /* it is part of that hundredth, and is not charged to the pool */
};

static uint32_t bytes_for_cost(const struct qos_request *request)
{
    return MAX(request->bytes, QOS_SMALL_IO_BYTES);
}

static int64_t cost_at(uint64_t operation_pace, uint64_t byte_pace,
                       const struct qos_request *request)
{
    return MAX(pace_cost_ns(operation_pace, 1), pace_cost_ns(byte_pace, bytes_for_cost(request)));
}

static void charge_limits(struct qos_volume *volume, const struct qos_request *request,
                          int64_t now_ns)
{
    limiter_charge(&volume->limiter, request->lane, request->bytes, now_ns);
    limiter_charge(&volume->share->tenant->limiter, request->lane, request->bytes, now_ns);
}

int64_t pool_cost_ns(const struct qos_pool *pool, const struct qos_request *request)
{
    const _Atomic uint64_t *paces = pool->paces[request->lane];

    return cost_at(RELAXED_LOAD(&paces[QOS_OPERATIONS]), RELAXED_LOAD(&paces[QOS_BYTES]), request);
}

FLATTENED bool qos_admit(struct qos_volume *volume, const struct qos_request *request,
                         int64_t now_ns)
{
    struct qos_share *share = volume->share;

    if (RELAXED_LOAD(&volume->member.is_held) || RELAXED_LOAD(&share->member.is_held) ||
        RELAXED_LOAD(&share->pool->is_held) || !bucket_is_open(&share->pool->time, now_ns) ||
        !limiter_is_open(&volume->limiter, request->lane, now_ns) ||
        !limiter_is_open(&share->tenant->limiter, request->lane, now_ns))
        return false;
    charge_limits(volume, request, now_ns);
    if (RELAXED_LOAD(&share->pool->has_capacity))
        bucket_charge_ns(&share->pool->time, pool_cost_ns(share->pool, request), now_ns);
    return true;
}

/* A reservation is not saved up while nothing waits. */
static void begin_waiting(struct qos_member *member, int64_t now_ns)
{
    if (member->waiting++ == 0)
        member->due_ns = MAX(member->due_ns, now_ns - LIMITER_SLACK_NS);
}

void qos_enqueue(struct qos_volume *volume, struct qos_request *request, int64_t now_ns)
{
    bool is_first = list_is_empty(&volume->queues[request->lane]);

    list_append(&volume->queues[request->lane], &request->link);
    begin_waiting(&volume->member, now_ns);
    begin_waiting(&volume->share->member, now_ns);
    if (!is_first)
        return;
    place_volume(volume, now_ns);
    place_share(volume->share, now_ns);
}

void qos_withdraw(struct qos_volume *volume, struct qos_request *request, int64_t now_ns)
{
    list_remove(&request->link);
    volume->member.waiting--;
    volume->share->member.waiting--;
    place_volume(volume, now_ns);
    place_share(volume->share, now_ns);
}

static void wake_parked(struct qos_pool *pool, int64_t now_ns)
{
    struct tournament_entry next;

    while ((next = tournament_winner(&pool->shares.parked)).key <= now_ns) {
        struct qos_share *share = share_at(pool, next.slot);
        while ((next = tournament_winner(&share->volumes.parked)).key <= now_ns)
            place_volume(volume_at(share, next.slot), now_ns);
        place_share(share, now_ns);
    }
}

static bool choose_due_volume(struct choice *choice, int64_t now_ns)
{
    const struct qos_share *share = choice->share;
    struct tournament_entry best = {.key = QOS_NEVER};

    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        struct tournament_entry next = tournament_winner(&share->volumes.rankings[lane].by_due);
        if (share->member.open_lanes & 1U << lane && next.key < best.key)
            best = next;
    }
    if (best.key > now_ns)
        return false;
    struct qos_volume *volume = choice->volume = volume_at(share, best.slot);
    unsigned lanes = volume->member.open_lanes & share->member.open_lanes;
    enum qos_lane last = volume->last_reserved_lane, other = !last;
    choice->lane = volume->last_reserved_lane = lanes & 1U << other ? other : last;
    return true;
}

/* Each lane has its own virtual time, which stands still while the tenant's limit closes it. */
static void choose_volume_by_weight(struct choice *choice)
{
    struct qos_share *share = choice->share;
    struct qos_ranking *rankings = share->volumes.rankings;
    int64_t least = INT64_MAX;

    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        struct tournament_entry next = tournament_winner(&rankings[lane].by_turn);
        if (share->member.open_lanes & 1U << lane && next.key - rankings[lane].turn < least) {
            least = next.key - rankings[lane].turn;
            choice->volume = volume_at(share, next.slot);
            choice->lane = lane;
        }
    }
    assert(choice->volume);
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        rankings[lane].turn += share->closed_lanes & 1U << lane ? 0 : MAX(least, 0);
}

/* Returns `now_ns` if it has chosen a share, and otherwise when the pool can go on. Reservations
 * are known to fit the capacity, so they do not wait while the pool is in debt for a large
 * request. */
static int64_t choose_share(struct qos_pool *pool, struct choice *choice, int64_t now_ns)
{
    struct qos_ranking *ranking = pool->shares.rankings;
    struct tournament_entry next = tournament_winner(&ranking->by_turn);
    struct tournament_entry due = tournament_winner(&ranking->by_due);
    int64_t spare_ns = RELAXED_LOAD(&pool->time.empty_at_ns);

    if (next.key == QOS_NEVER)
        return QOS_NEVER;
    if (MIN(spare_ns, due.key) > now_ns)
        return MIN(spare_ns, due.key);
    choice->share_is_due = due.key <= now_ns && pool->shares.reserved_run_ns > 0;
    choice->is_extra = !choice->share_is_due && spare_ns > now_ns;
    choice->share = share_at(pool, choice->share_is_due ? due.slot : next.slot);
    if (!choice->share_is_due)
        ranking->turn = MAX(ranking->turn, next.key);
    return now_ns;
}

static void charge_reservation(struct qos_member *member, const struct qos_request *request,
                               int64_t now_ns)
{
    const uint64_t *paces = member->reserved_paces;

    /* A tenant's volumes may have reserved more than the tenant has. The tenant must not run that
     * up as debt. */
    if (member->due_ns < now_ns + CATCH_UP_NS)
        member->due_ns = MAX(member->due_ns, now_ns - CATCH_UP_NS) +
                         cost_at(paces[QOS_OPERATIONS], paces[QOS_BYTES], request);
}

/* A member whose queue has run dry keeps up to `saved_ns` of the service that it has missed. */
static void charge_weight(struct qos_group *group, struct qos_member *member, unsigned ranking,
                          int64_t cost_ns, int64_t saved_ns)
{
    uint64_t total = cost_ns + member->turn_remainder;
    int64_t earliest = group->rankings[ranking].turn - saved_ns / member->weight;

    member->turns[ranking] =
        MAX(member->turns[ranking], earliest) + (int64_t)(total / member->weight);
    member->turn_remainder = total % member->weight;
    group->reserved_run_ns = MAX(group->reserved_run_ns, RESERVED_PER_SPARE * cost_ns);
}

/* Volumes compete for whichever is scarcer, the pool or their tenant's limit. A volume that runs in
 * both lanes has half its weight in each. */
static void charge_volume(const struct choice *choice, const struct qos_request *request,
                          int64_t pool_ns, int64_t now_ns)
{
    struct qos_share *share = choice->share;
    struct qos_member *member = &choice->volume->member;
    int64_t limit_ns =
        limiter_cost_ns(&share->tenant->limiter, request->lane, bytes_for_cost(request));
    /* Even without a pool capacity or a tenant limit, the cost must not be 0: reads and writes
     * still have to take turns at the volume's own limits. */
    int64_t cost_ns = MAX(pool_ns, limit_ns) ?: QOS_MAX_WEIGHT;
    int lanes = __builtin_popcount(member->open_lanes & share->member.open_lanes);

    if (choice->volume_is_due) {
        charge_reservation(member, request, now_ns);
        share->volumes.reserved_run_ns -= cost_ns;
    } else {
        charge_weight(&share->volumes, member, request->lane, lanes * cost_ns, 0);
    }
}

static void forget_gates(struct qos_member *member, enum qos_lane lane)
{
    member->gates_ns[lane] = member->gates_ns[QOS_ALL_LANES] = GATE_UNKNOWN;
}

static void prefetch(const void *object, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)object + offset, 1);
}

/* Among thousands of volumes, each has left the CPU's cache by its next turn. So the tenant's next
 * volume is prefetched while other tenants are served. */
static void prefetch_successor(const struct choice *choice)
{
    const struct qos_ranking *ranking = &choice->share->volumes.rankings[choice->lane];
    struct tournament_entry next =
        tournament_winner(choice->volume_is_due ? &ranking->by_due : &ranking->by_turn);

    if (next.key == QOS_NEVER)
        return;
    prefetch(volume_at(choice->share, next.slot), offsetof(struct qos_volume, window));
    tournament_prefetch(&ranking->by_turn, next.slot);
    tournament_prefetch(&ranking->by_due, next.slot);
}

static struct qos_request *serve(const struct choice *choice, int64_t now_ns)
{
    struct qos_share *share = choice->share;
    struct qos_volume *volume = choice->volume;
    struct qos_request *request =
        CONTAINER_OF(volume->queues[choice->lane].next, struct qos_request, link);
    int64_t pool_ns = pool_cost_ns(share->pool, request);

    charge_limits(volume, request, now_ns);
    if (!choice->is_extra)
        bucket_charge_ns(&share->pool->time, pool_ns, now_ns);
    if (choice->share_is_due) {
        charge_reservation(&share->member, request, now_ns);
        share->pool->shares.reserved_run_ns -= pool_ns;
    } else {
        charge_weight(&share->pool->shares, &share->member, 0, pool_ns, SAVED_TURNS_NS);
    }
    charge_volume(choice, request, pool_ns, now_ns);
    forget_gates(&share->member, choice->lane);
    forget_gates(&volume->member, choice->lane);
    qos_withdraw(volume, request, now_ns);
    prefetch_successor(choice);
    return request;
}

struct qos_request *qos_next(struct qos_pool *pool, int64_t now_ns, int64_t *again_ns)
{
    struct choice choice = {0};

    wake_parked(pool, now_ns);
    int64_t pool_ns = choose_share(pool, &choice, now_ns);
    if (!choice.share) {
        if (RELAXED_LOAD(&pool->is_held) != (pool_ns != QOS_NEVER))
            RELAXED_STORE(&pool->is_held, pool_ns != QOS_NEVER);
        *again_ns = MIN(pool_ns, tournament_winner(&pool->shares.parked).key);
        return NULL;
    }
    choice.volume_is_due = choice.share_is_due && choice.share->volumes.reserved_run_ns > 0 &&
                           choose_due_volume(&choice, now_ns);
    if (!choice.volume_is_due)
        choose_volume_by_weight(&choice);
    return serve(&choice, now_ns);
}
