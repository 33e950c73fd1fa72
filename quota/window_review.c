/* The regular look at a shared pool: who uses it, and how much. */
#include "quota/saturation.h"

#define CHECK_IN_NS ((int64_t)NS_PER_SECOND)
/* After its last IO, a tenant counts as using the pool for this long, and as busy for that long. */
#define USER_NS (10 * (int64_t)NS_PER_SECOND)
#define BUSY_NS (100 * (int64_t)NS_PER_MS)

#define REVIEW_NS (10 * (int64_t)NS_PER_MS)
#define REVIEW_NS_PER_USER (20 * NS_PER_US) /* if that is longer */
#define SHORTEST_STALL_NS (100.0 * NS_PER_MS)
#define LONGEST_STALL_NS (30.0 * NS_PER_SECOND)
#define LATENCIES_OF_A_STALL 8
#define FIRST_DEPTH (32 * SMALL_COST)

void window_pool_init(struct window_pool *pool)
{
    *pool = (struct window_pool){
        .review_ns = QOS_NEVER,
        .background_ns = -USER_NS,
        .stall_ns = SHORTEST_STALL_NS,
        .largest_bytes = GIB,
        .depths = {[CONTENTION_LOW] = 8 * FIRST_DEPTH, [CONTENTION_HIGH] = FIRST_DEPTH},
    };
    list_init(&pool->users);
}

void window_share_init(struct window_share *share)
{
    *share = (struct window_share){.mean_cost = SMALL_COST};
    list_init(&share->link);
    window_remove(share);
}

void window_review_soon(struct window_pool *pool, int64_t now_ns)
{
    if (RELAXED_LOAD(&pool->review_ns) == QOS_NEVER)
        RELAXED_STORE(&pool->review_ns, now_ns + REVIEW_NS);
}

struct census {
    size_t users, rivals, busy_rivals;
    bool is_any_held_up;
    double cost_in_flight;
    double cost_us, squares; /* of the IO that has ended since the pool was measured */
};

static void count_user(struct census *census, struct window_share *share, int64_t now_ns)
{
    int64_t ios = 0;

    for (size_t i = 0; i < ARRAY_COUNT(share->ended); i++) {
        ios += RELAXED_LOAD(&share->ended[i].ios);
        census->cost_us += RELAXED_LOAD(&share->ended[i].cost_us);
        census->squares += RELAXED_LOAD(&share->ended[i].squares);
    }
    if (ios > share->seen_ios ||
        RELAXED_LOAD(&share->flight) > RELAXED_LOAD(&share->stalled_flight))
        share->busy_until_ns = now_ns + BUSY_NS;
    share->seen_ios = ios;
    census->cost_in_flight +=
        cost_in(RELAXED_LOAD(&share->flight)) - cost_in(RELAXED_LOAD(&share->stalled_flight));
    census->users++;
    census->rivals += 1 + weighs_volumes(share);
    census->busy_rivals += now_ns < share->busy_until_ns ? 1 + weighs_volumes(share) : 0;
}

static struct census take_census(struct window_pool *pool, int64_t now_ns)
{
    /* Background work counts as an idle rival, so that it does not wait in an endless queue. */
    struct census census = {.rivals = now_ns - RELAXED_LOAD(&pool->background_ns) < USER_NS};

    for_each_user (share, pool) {
        if (RELAXED_LOAD(&share->waiting) || RELAXED_LOAD(&share->stalled_flight)) {
            window_find_stalls(share_of(share), now_ns);
            census.is_any_held_up = true;
        } else if (now_ns - RELAXED_LOAD(&share->check_in_ns) > USER_NS - CHECK_IN_NS) {
            list_remove(&share->link);
            continue;
        }
        count_user(&census, share, now_ns);
    }
    return census;
}

/* By Little's law, the mean cost in flight is the sum of cost times latency, over the time. */
static void measure(struct window_pool *pool, int64_t now_ns)
{
    double span_ns = MAX(now_ns - pool->measured_ns, 1);

    for_each_user (share, pool) {
        struct window_sample sample = window_take_sample(share);

        share->occupancy = sample.in_flight_ns / span_ns;
        share->demand = share->occupancy + sample.waiting_ns / span_ns;
        share->latency_ns = sample.count ? sample.in_flight_ns / sample.cost : 0;
        share->full_latency_ns = sample.full_latency_ns;
        share->mean_cost = sample.count ? sample.cost / sample.count : share->mean_cost;
    }
    pool->measured_ns = now_ns;
    RELAXED_STORE(&pool->stall_ns, clamp(LATENCIES_OF_A_STALL * pool->latency_ns, SHORTEST_STALL_NS,
                                         LONGEST_STALL_NS));
}

/* Quick IO ends first, such as reads of holes. So what has ended can show that the pool's latency
 * has fallen only once it accounts for much of what is in flight. */
static void note_latency(struct window_pool *pool, const struct census *census, int64_t now_ns)
{
    if (!census->cost_us)
        return;
    double latency_ns = census->squares * WINDOW_OPERATION_COST / census->cost_us * NS_PER_US;
    double mean_in_flight = census->cost_us * NS_PER_US / MAX(now_ns - pool->measured_ns, 1);

    if (latency_ns > pool->latency_ns || 4 * mean_in_flight >= census->cost_in_flight)
        pool->latency_ns = latency_ns;
}

/* Returns the length of the probe that it has begun, or 0. */
static int64_t resize_windows(struct window_pool *pool, const struct census *census, int64_t now_ns)
{
    enum contention was = pool->contention;
    int64_t probe_ns = 0;

    pool->contention = census->busy_rivals > 1 ? CONTENTION_HIGH : CONTENTION_LOW;
    note_latency(pool, census, now_ns);
    if (now_ns - pool->measured_ns >= time_to_measure_ns(pool->latency_ns, 0)) {
        measure(pool, now_ns);
        probe_ns = pool->contention == was ? probe_begin(pool, now_ns) : 0;
    }
    if (!probe_ns)
        windows_divide(pool);
    return probe_ns;
}

/* Returns the time until the next review. */
static int64_t share_out(struct window_pool *pool, const struct census *census, int64_t now_ns)
{
    int64_t probe_ns = 0;

    if (pool->is_probing) {
        probe_end(pool, now_ns);
        pool->measured_ns = now_ns;
        windows_divide(pool);
    } else {
        probe_ns = resize_windows(pool, census, now_ns);
    }
    pool->is_probing = probe_ns;
    return probe_ns ?: MAX(REVIEW_NS, (int64_t)census->users * REVIEW_NS_PER_USER);
}

static void stop_sharing(struct window_pool *pool, bool has_rivals, int64_t now_ns)
{
    for_each_user (share, pool) {
        window_remove(share);
        window_take_sample(share);
    }
    pool->is_probing = false;
    pool->measured_ns = now_ns;
    RELAXED_STORE(&pool->largest_bytes, has_rivals ? LARGE_SLICE_BYTES : GIB);
    RELAXED_STORE(&pool->review_ns, QOS_NEVER);
}

/* A pool with a capacity is shared by scheduler.c instead, and only its largest requests are
 * sliced. */
static void review(struct qos_pool *owner, int64_t now_ns)
{
    struct window_pool *pool = &owner->window;
    struct census census = take_census(pool, now_ns);
    bool is_shared = census.rivals > 1 && !RELAXED_LOAD(&owner->has_capacity);

    RELAXED_STORE(&pool->is_shared, is_shared);
    if (is_shared)
        RELAXED_STORE(&pool->review_ns, now_ns + share_out(pool, &census, now_ns));
    else
        stop_sharing(pool, census.users > 1, now_ns);
    if (census.is_any_held_up)
        window_review_soon(pool, now_ns);
}

/* Returns whether it is a newcomer. Until it has been measured, that counts as light. */
static bool check_in(struct window_pool *pool, struct window_share *share, int64_t now_ns)
{
    RELAXED_STORE(&share->check_in_ns, now_ns + CHECK_IN_NS);
    if (!list_is_empty(&share->link))
        return false;
    list_append(&pool->users, &share->link);
    share->occupancy = share->demand = share->full_latency_ns = 0;
    share->busy_until_ns = now_ns + BUSY_NS;
    share->is_probed = false;
    share->fair_size = depth_of(pool);
    window_set_size(pool, share, share->fair_size);
    return true;
}

/* A pool that is not shared is reviewed for each newcomer, and otherwise once a second. */
bool window_review(struct qos_pool *owner, struct qos_share *share, int64_t now_ns)
{
    struct window_pool *pool = &owner->window;
    bool may_be_news = share && (check_in(pool, &share->window, now_ns) ||
                                 now_ns - pool->measured_ns >= CHECK_IN_NS);

    if (now_ns < RELAXED_LOAD(&pool->review_ns) && (!may_be_news || RELAXED_LOAD(&pool->is_shared)))
        return false;
    review(owner, now_ns);
    return true;
}
