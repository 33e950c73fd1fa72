#include "blockd/throttle.h"

#include "common/lock.h"

/* Releases are batched for this long, so that at high rates each IO does not cost a timer. */
#define TICK_NS ((int64_t)100 * 1000)
/* A worker checks this often whether new settings have made its IO due sooner. */
#define LONGEST_SLEEP_NS (100 * (int64_t)NS_PER_MS)

void throttle_init(struct throttle *throttle)
{
    *throttle = (struct throttle){.lock = PTHREAD_MUTEX_INITIALIZER, .next_ns = QOS_NEVER};
    list_init(&throttle->queued);
    for (size_t i = 0; i < MAX_POOLS; i++)
        qos_pool_init(&throttle->pools[i]);
}

void throttle_port_init(struct throttle_port *port, struct throttle *throttle, struct ring *ring)
{
    *port = (struct throttle_port){.throttle = throttle, .ring = ring};
    list_init(&port->released);
}

/* `own` is the calling worker's port, which needs no waking. */
static void release(struct throttled *throttled, const struct throttle_port *own)
{
    struct throttle_port *port = throttled->port;

    throttled->queued_on = NULL;
    list_remove(&throttled->link);
    list_append(&port->released, &throttled->link);
    if (!atomic_exchange(&port->has_released, true) && port != own)
        mailbox_wake(&port->ring->mailbox);
}

static void fill_window(struct qos_share *share, const struct throttle_port *own, int64_t now_ns)
{
    struct qos_request *request;

    while ((request = window_next(share, now_ns)))
        release(CONTAINER_OF(request, struct throttled, request), own);
}

static void review_windows(struct qos_pool *pool, struct qos_share *user,
                           const struct throttle_port *own, int64_t now_ns)
{
    if (!window_review(pool, user, now_ns))
        return;
    list_for_each (struct qos_share, share, &pool->window.users, window.link)
        fill_window(share, own, now_ns);
}

/* Returns when the pool is due again. */
static int64_t release_due(struct qos_pool *pool, const struct throttle_port *own, int64_t now_ns)
{
    struct qos_request *request;
    int64_t again_ns;

    while ((request = qos_next(pool, now_ns, &again_ns)))
        release(CONTAINER_OF(request, struct throttled, request), own);
    review_windows(pool, NULL, own, now_ns);
    return MAX(MIN(again_ns, RELAXED_LOAD(&pool->window.review_ns)), now_ns + TICK_NS);
}

static void wake_by(struct throttle *throttle, int64_t due_ns)
{
    if (due_ns < RELAXED_LOAD(&throttle->next_ns))
        RELAXED_STORE(&throttle->next_ns, due_ns);
}

static void release_all_due(struct throttle *throttle, const struct throttle_port *own,
                            int64_t now_ns)
{
    int64_t next_ns = QOS_NEVER;

    for (size_t i = 0; i < MAX_POOLS; i++) {
        int64_t again_ns = release_due(&throttle->pools[i], own, now_ns);
        next_ns = MIN(next_ns, again_ns);
    }
    RELAXED_STORE(&throttle->next_ns, next_ns);
}

static void withdraw(struct throttled *throttled, const struct throttle_port *own, int64_t now_ns)
{
    if (throttled->awaits_window)
        window_withdraw(throttled->queued_on, &throttled->request);
    else
        qos_withdraw(throttled->queued_on, &throttled->request, now_ns);
    release(throttled, own);
}

struct throttle *throttle_lock(struct throttle *throttle)
{
    pthread_mutex_lock(&throttle->lock);
    return throttle;
}

void throttle_unlock(struct throttle **throttle)
{
    release_all_due(*throttle, NULL, monotonic_ns());
    pthread_mutex_unlock(&(*throttle)->lock);
}

void throttle_lift(struct throttle *throttle)
{
    THROTTLE_LOCKED(throttle);

    throttle->is_lifted = true;
    list_for_each (struct throttled, throttled, &throttle->queued, link)
        withdraw(throttled, NULL, monotonic_ns());
}

static void enqueue(struct qos_volume *volume, struct throttled *throttled, int64_t now_ns)
{
    struct throttle_port *port = throttled->port;

    throttled->queued_on = volume;
    list_append(&port->throttle->queued, &throttled->link);
    if (throttled->awaits_window) {
        window_enqueue(volume, &throttled->request, now_ns);
        fill_window(volume->share, port, now_ns);
        wake_by(port->throttle, RELAXED_LOAD(&qos_pool_of(volume)->window.review_ns));
    } else {
        qos_enqueue(volume, &throttled->request, now_ns);
        wake_by(port->throttle, release_due(qos_pool_of(volume), port, now_ns));
    }
}

__attribute__((noinline)) static void enter(struct throttle_port *port, struct qos_volume *volume,
                                            struct throttled *throttled, bool awaits_window)
{
    struct throttle *throttle = port->throttle;
    LOCKED(&throttle->lock);

    port->waiting++;
    throttled->port = port;
    throttled->awaits_window = awaits_window;
    list_init(&throttled->link);
    if (!volume || throttle->is_lifted)
        release(throttled, port);
    else
        enqueue(volume, throttled, monotonic_ns());
}

bool throttle_admit(struct throttle_port *port, struct qos_volume *volume,
                    struct throttled *throttled)
{
    if (qos_admit(volume, &throttled->request, port->now_ns))
        return true;
    enter(port, volume, throttled, false);
    return false;
}

RARELY_CALLED static void review(struct throttle_port *port, struct qos_volume *volume)
{
    LOCKED(&port->throttle->lock);

    review_windows(qos_pool_of(volume), volume->share, port, monotonic_ns());
    wake_by(port->throttle, RELAXED_LOAD(&qos_pool_of(volume)->window.review_ns));
}

bool throttle_enter_window(struct throttle_port *port, struct qos_volume *volume,
                           struct throttled *throttled, bool keeps_order)
{
    if (window_needs_review(volume, port->now_ns))
        review(port, volume);
    if (!window_admit(volume, &throttled->request,
                      keeps_order || port->uncounted >= WINDOW_MAX_UNCOUNTED, port->now_ns)) {
        enter(port, volume, throttled, true);
        return false;
    }
    port->uncounted += !throttled->request.cost;
    return true;
}

__attribute__((noinline)) static void
leave_window(struct throttle_port *port, struct qos_volume *volume, struct throttled *throttled)
{
    if (!window_end(volume, &throttled->request, port->now_ns))
        return;
    LOCKED(&port->throttle->lock);
    fill_window(volume->share, port, port->now_ns);
}

void throttle_leave_window(struct throttle_port *port, struct qos_volume *volume,
                           struct throttled *throttled)
{
    if (throttled->request.cost)
        leave_window(port, volume, throttled);
    else
        port->uncounted--;
}

void throttle_defer(struct throttle_port *port, struct throttled *throttled)
{
    enter(port, NULL, throttled, false);
}

void throttle_release_now(struct throttled *throttled)
{
    struct throttle *throttle = throttled->port->throttle;

    pthread_mutex_lock(&throttle->lock);
    if (throttled->queued_on) {
        int64_t now_ns = monotonic_ns();
        withdraw(throttled, throttled->port, now_ns);
        release_all_due(throttle, throttled->port, now_ns);
    }
    pthread_mutex_unlock(&throttle->lock);
}

bool throttle_run(struct throttle_port *port)
{
    struct throttle *throttle = port->throttle;
    struct list batch;

    if (!port->waiting ||
        (port->now_ns < RELAXED_LOAD(&throttle->next_ns) && !atomic_load(&port->has_released)))
        return false;
    list_init(&batch);
    pthread_mutex_lock(&throttle->lock);
    if (port->now_ns >= RELAXED_LOAD(&throttle->next_ns))
        release_all_due(throttle, port, monotonic_ns());
    list_move_all(&batch, &port->released);
    atomic_store(&port->has_released, false);
    pthread_mutex_unlock(&throttle->lock);

    bool has_any = !list_is_empty(&batch);
    list_for_each (struct throttled, throttled, &batch, link) {
        port->waiting--;
        port->uncounted += throttled->awaits_window && !throttled->request.cost;
        throttled->resume(throttled);
    }
    return has_any;
}

int64_t throttle_deadline_ns(const struct throttle_port *port)
{
    if (!port->waiting)
        return RING_FOREVER;
    if (atomic_load(&port->has_released))
        return 0;
    int64_t next_ns = RELAXED_LOAD(&port->throttle->next_ns);
    return MIN(next_ns, port->now_ns + LONGEST_SLEEP_NS);
}
