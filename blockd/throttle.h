/* Runs the QoS scheduler for all workers. IO that has nothing to wait for passes without a lock.
 * Other IO is queued under the throttle's lock. Any worker that has IO waiting releases the IO of
 * all workers when it is due, so the scheduler needs no thread of its own. */
#pragma once

#include "blockd/ring.h"
#include "quota/scheduler.h"

enum {
    MAX_POOLS = 16
};

struct throttle {
    pthread_mutex_t lock;
    struct qos_pool pools[MAX_POOLS];
    _Atomic int64_t next_ns; /* before which nothing is due */
    struct list queued;
    bool is_lifted;
};

/* A worker's side of the throttle. */
struct throttle_port {
    struct throttle *throttle;
    struct ring *ring;
    int64_t now_ns; /* read once in each round of the worker */
    unsigned waiting;
    unsigned uncounted; /* its IO in the store that no window counts */

    /* Under the throttle's lock. */
    struct list released;
    atomic_bool has_released;
};

struct throttled {
    struct qos_request request; /* the caller sets its lane and bytes */
    void (*resume)(struct throttled *throttled);

    /* Private. */
    struct throttle_port *port;
    struct qos_volume *queued_on;
    struct list link;
    bool awaits_window;
};

void throttle_init(struct throttle *throttle);

/* Holds the lock to the end of the scope, for changes to the scheduler's hierarchy. */
#define THROTTLE_LOCKED(which)                                                                     \
    AUTO(throttle_unlock) UNUSED struct throttle *locked_throttle = throttle_lock(which)
struct throttle *throttle_lock(struct throttle *throttle);
void throttle_unlock(struct throttle **throttle);

/* Lets all IO through from now on, so that the node can stop. */
void throttle_lift(struct throttle *throttle);

void throttle_port_init(struct throttle_port *port, struct throttle *throttle, struct ring *ring);

/* The rest runs on the port's worker. */

/* Returns whether the IO may run now. If not, throttle_run() resumes it later. */
bool throttle_admit(struct throttle_port *port, struct qos_volume *volume,
                    struct throttled *throttled);

/* The same for the tenant's window, which IO enters last, just before the store. Whether at once or
 * when resumed, the IO may then move qos_slice_bytes(), and has to leave the window afterwards.
 * With `keeps_order`, it never overtakes the volume's IO that waits. */
bool throttle_enter_window(struct throttle_port *port, struct qos_volume *volume,
                           struct throttled *throttled, bool keeps_order);
void throttle_leave_window(struct throttle_port *port, struct qos_volume *volume,
                           struct throttled *throttled);

/* Both have the IO resumed soon, without charging it. The first is for IO that is waiting in the
 * throttle, and the second for IO that is not. */
void throttle_release_now(struct throttled *throttled);
void throttle_defer(struct throttle_port *port, struct throttled *throttled);

/* Resumes the IO that is due. Returns whether there was any. */
bool throttle_run(struct throttle_port *port);

/* When the worker has to run the throttle again, or RING_FOREVER. */
int64_t throttle_deadline_ns(const struct throttle_port *port);
