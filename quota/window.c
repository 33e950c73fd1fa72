/* Letting IO into a tenant's window, and choosing between the volumes that wait for it. */
#include "quota/saturation.h"

#define USED_PRECISION_NS (10 * (int64_t)NS_PER_MS)

static int64_t flight_of(const struct qos_request *request)
{
    return (INT64_C(1) << FLIGHT_COUNT_SHIFT) + request->cost;
}

/* An IO of any size may enter a window that is not full. */
static bool fits(int64_t flight, struct window_share *share)
{
    int64_t size = RELAXED_LOAD(&share->size);

    return cost_in(flight) < size &&
           count_in(flight) < (size == INT64_MAX ? WINDOW_MAX_IOS_ALONE : WINDOW_MAX_IOS);
}

/* Two threads that race may both enter. The stalled IO may have ended since it was counted. */
static bool has_room(struct window_share *share)
{
    int64_t all = atomic_load(&share->flight), stalled = RELAXED_LOAD(&share->stalled_flight);
    bool has_ended = cost_in(all) < cost_in(stalled) || count_in(all) < count_in(stalled);

    return (has_ended || fits(all - stalled, share)) && count_in(all) < WINDOW_MAX_IOS_WITH_STALLED;
}

static uint32_t bytes_left(const struct qos_request *request)
{
    return request->bytes - request->done_bytes;
}

static void enter(struct qos_volume *volume, struct qos_request *request, uint32_t slice_bytes,
                  int64_t now_ns)
{
    request->cost = WINDOW_OPERATION_COST + MIN(bytes_left(request), slice_bytes);
    request->since_ns = now_ns;
    atomic_fetch_add(&volume->share->window.flight, flight_of(request));
    if (atomic_fetch_add(&volume->window.flight, flight_of(request)) == 0)
        RELAXED_STORE(&volume->window.progress_ns, now_ns);
}

bool window_admit(struct qos_volume *volume, struct qos_request *request, bool must_count,
                  int64_t now_ns)
{
    struct window_share *share = &volume->share->window;
    struct window_pool *pool = &qos_pool_of(volume)->window;

    /* Written seldom, since every worker reads it for every IO. */
    if (now_ns - RELAXED_LOAD(&pool->used_ns) > USED_PRECISION_NS)
        RELAXED_STORE(&pool->used_ns, now_ns);
    request->cost = request->has_waited = 0;
    if (!must_count && !RELAXED_LOAD(&pool->is_shared) &&
        request->bytes <= RELAXED_LOAD(&pool->largest_bytes))
        return true;
    if (RELAXED_LOAD(&share->waiting) || !has_room(share) ||
        RELAXED_LOAD(&volume->window.is_stopped))
        return false;
    enter(volume, request, RELAXED_LOAD(&pool->largest_bytes), now_ns);
    return true;
}

/* A stalled IO says nothing about the pool's queue, so its latency counts only up to a point. */
static void tally(struct qos_share *share, const struct qos_request *request, int64_t now_ns)
{
    const struct window_pool *pool = &share->pool->window;
    bool met_full_window =
        request->has_waited && request->since_ns >= RELAXED_LOAD(&pool->resized_ns);
    struct window_tally *ended = &share->window.ended[met_full_window];
    int64_t latency_ns = MIN(MAX(now_ns - request->since_ns, 0), RELAXED_LOAD(&pool->stall_ns));
    int64_t us = latency_ns / NS_PER_US + 1;

    atomic_fetch_add(&ended->ios, flight_of(request));
    atomic_fetch_add(&ended->cost_us, request->cost * us);
    atomic_fetch_add(&ended->squares, (uint64_t)(request->cost / WINDOW_OPERATION_COST) * us * us);
}

struct window_sample window_take_sample(struct window_share *share)
{
    struct window_sample sample = {.waiting_ns = share->waited_cost_ns};

    share->waited_cost_ns = 0;
    share->seen_ios = 0;
    for (size_t is_full = 0; is_full < ARRAY_COUNT(share->ended); is_full++) {
        int64_t ios = atomic_exchange(&share->ended[is_full].ios, 0);
        double cost_ns = (double)atomic_exchange(&share->ended[is_full].cost_us, 0) * NS_PER_US;

        RELAXED_STORE(&share->ended[is_full].squares, 0);
        sample.count += count_in(ios);
        sample.cost += cost_in(ios);
        sample.in_flight_ns += cost_ns;
        sample.full_latency_ns = is_full && ios ? cost_ns / cost_in(ios) : 0;
    }
    return sample;
}

bool window_end(struct qos_volume *volume, struct qos_request *request, int64_t now_ns)
{
    struct window_share *share = &volume->share->window;

    tally(volume->share, request, now_ns);
    RELAXED_STORE(&volume->window.progress_ns, now_ns);
    atomic_fetch_sub(&volume->window.flight, flight_of(request));
    /* Either this sees a request that is being queued, or its window_next() sees the room. */
    atomic_fetch_sub(&share->flight, flight_of(request));
    return atomic_load(&share->waiting);
}

static bool may_run(struct qos_volume *volume)
{
    return !list_is_empty(&volume->window.queue) && !RELAXED_LOAD(&volume->window.is_stopped);
}

void place_at_window(struct qos_volume *volume)
{
    struct window_volume *own = &volume->window;

    /* A volume saves up no turns while it has nothing to run. */
    own->turn = MAX(own->turn, volume->share->window.turn);
    tournament_set(&volume->share->volumes.by_window_turn, volume->member.slot,
                   may_run(volume) ? own->turn : QOS_NEVER);
}

/* A request that has begun goes to the front, so that it ends before the next one begins. */
void window_enqueue(struct qos_volume *volume, struct qos_request *request, int64_t now_ns)
{
    struct list *queue = &volume->window.queue;

    request->since_ns = now_ns;
    request->has_waited = true;
    list_append(request->done_bytes ? queue->next : queue, &request->link);
    atomic_fetch_add(&volume->share->window.waiting, 1);
    place_at_window(volume);
    window_review_soon(&qos_pool_of(volume)->window, now_ns);
}

void window_withdraw(struct qos_volume *volume, struct qos_request *request)
{
    list_remove(&request->link);
    atomic_fetch_sub(&volume->share->window.waiting, 1);
    place_at_window(volume);
}

struct qos_request *window_next(struct qos_share *share, int64_t now_ns)
{
    struct window_share *window = &share->window;
    struct tournament_entry next = tournament_winner(&share->volumes.by_window_turn);

    if (next.key == QOS_NEVER || !has_room(window))
        return NULL;
    struct qos_volume *volume = volume_at(share, next.slot);
    struct qos_request *request = list_first(&volume->window.queue, struct qos_request, link);

    window->waited_cost_ns +=
        (double)(WINDOW_OPERATION_COST + bytes_left(request)) * MAX(now_ns - request->since_ns, 0);
    enter(volume, request,
          MIN(window->slice_bytes, RELAXED_LOAD(&share->pool->window.largest_bytes)), now_ns);
    window->turn = next.key;
    uint32_t total = request->cost + volume->window.turn_remainder;
    volume->window.turn += total / volume->member.weight;
    volume->window.turn_remainder = total % volume->member.weight;
    window_withdraw(volume, request);
    return request;
}

/* What a stalled volume has in flight is left out of the window, so that the tenant's other volumes
 * go on. The volume itself gets no more once it has a whole window's worth. */
void window_find_stalls(struct qos_share *share, int64_t now_ns)
{
    int64_t stall_ns = RELAXED_LOAD(&share->pool->window.stall_ns), stalled_flight = 0;

    for (size_t slot = 0; slot < share->volumes.count; slot++) {
        struct qos_volume *volume = volume_at(share, slot);
        int64_t flight = atomic_load(&volume->window.flight);
        bool is_stalled = flight && now_ns - RELAXED_LOAD(&volume->window.progress_ns) > stall_ns;
        bool is_stopped = is_stalled && !fits(flight, &share->window);

        stalled_flight += is_stalled ? flight : 0;
        if (atomic_exchange(&volume->window.is_stopped, is_stopped) != is_stopped)
            place_at_window(volume);
    }
    RELAXED_STORE(&share->window.stalled_flight, stalled_flight);
}
