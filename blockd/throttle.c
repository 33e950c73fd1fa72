#include "blockd/throttle.h"

/* Releases are batched for this long, so that at high rates each IO does not cost a timer. */
#define TICK_NS ((int64_t)100 * 1000)
/* A worker checks this often whether new settings have made its IO due sooner. */
#define LONGEST_SLEEP_NS (100 * (int64_t)NS_PER_MS)

void throttle_init(struct throttle *throttle)
{
    *throttle = (struct throttle){.lock = PTHREAD_MUTEX_INITIALIZER, .next_ns = QOS_NEVER};
    list_init(&throttle->queued);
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

/* Returns when the pool is due again. */
static int64_t release_due(struct qos_pool *pool, const struct throttle_port *own, int64_t now_ns)
{
    struct qos_request *request;
    int64_t again_ns;

    while ((request = qos_next(pool, now_ns, &again_ns)))
        release(CONTAINER_OF(request, struct throttled, request), own);
    return MAX(again_ns, now_ns + TICK_NS);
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

__attribute__((noinline)) static void enter(struct throttle_port *port, struct qos_volume *volume,
                                            struct throttled *throttled)
{
    struct throttle *throttle = port->throttle;

    port->waiting++;
    throttled->port = port;
    list_init(&throttled->link);
    pthread_mutex_lock(&throttle->lock);
    if (!volume || throttle->is_lifted) {
        release(throttled, port);
    } else {
        int64_t now_ns = monotonic_ns();
        throttled->queued_on = volume;
        list_append(&throttle->queued, &throttled->link);
        qos_enqueue(volume, &throttled->request, now_ns);
        int64_t again_ns = release_due(qos_pool_of(volume), port, now_ns);
        if (again_ns < RELAXED_LOAD(&throttle->next_ns))
            RELAXED_STORE(&throttle->next_ns, again_ns);
    }
    pthread_mutex_unlock(&throttle->lock);
}

bool throttle_admit(struct throttle_port *port, struct qos_volume *volume,
                    struct throttled *throttled)
{
    if (qos_admit(volume, &throttled->request, port->now_ns))
        return true;
    enter(port, volume, throttled);
    return false;
}

void throttle_defer(struct throttle_port *port, struct throttled *throttled)
{
    enter(port, NULL, throttled);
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
