/* The last step before the store: each tenant's window, which bounds what it has in flight in a
 * pool. A disk serves its queue in order, so tenants get its time in proportion to their windows.
 * Their sum follows the depth that saturates the pool. A tenant that has the pool to itself has
 * none.
 *
 * IO is counted by its cost, in bytes. The caller serialises all calls but those that say
 * otherwise, together with the calls of scheduler.h. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/list.h"

struct qos_pool;
struct qos_request;
struct qos_share;
struct qos_volume;

enum {
    WINDOW_OPERATION_COST = 16 * 1024, /* an IO costs this much besides its bytes */
    /* In a pool of files, each IO may take a kernel thread. So a tenant has at most this many IOs
     * in its window, more while the pool is not shared, and a few more with the IO of its stalled
     * volumes. */
    WINDOW_MAX_IOS = 256,
    WINDOW_MAX_IOS_ALONE = 768,
    WINDOW_MAX_IOS_WITH_STALLED = 1024,
    WINDOW_MAX_UNCOUNTED = 256, /* on one worker, besides those */
};

/* All fields below are private. */

/* IO in flight is one number, so that one instruction adds to both its count and its cost. */
enum {
    FLIGHT_COUNT_SHIFT = 40
};

static inline int64_t count_in(int64_t flight)
{
    return flight >> FLIGHT_COUNT_SHIFT;
}

static inline int64_t cost_in(int64_t flight)
{
    return flight & ((INT64_C(1) << FLIGHT_COUNT_SHIFT) - 1);
}

struct window_volume {
    _Atomic int64_t flight, progress_ns;
    atomic_bool is_stopped; /* because its IO has stalled */
    struct list queue;
    int64_t turn;
    uint32_t turn_remainder;
};

struct window_tally {
    _Atomic int64_t ios;     /* counted like a flight */
    _Atomic int64_t cost_us; /* the sum of cost times latency */
    /* The same with the latency squared, and the cost in WINDOW_OPERATION_COSTs. */
    _Atomic uint64_t squares;
};

struct window_share {
    _Atomic int64_t flight, stalled_flight, size;
    _Atomic int64_t check_in_ns;
    atomic_uint waiting;
    struct window_tally ended[2]; /* since the last sample; the second: IO that found it full */
    double waited_cost_ns;
    int64_t turn;
    uint32_t slice_bytes;
    unsigned weighted_volumes;

    /* For sizing the window. */
    struct list link;         /* in the pool's `users` */
    double occupancy, demand; /* the mean cost in flight, without and with what waits */
    double latency_ns, mean_cost, fair_size;
    double full_latency_ns; /* of IO that found the window full; 0 without such IO */
    int64_t seen_ios, busy_until_ns;
    bool is_probed;
};

enum contention {
    CONTENTION_LOW, /* all tenants but one have been idle for a moment */
    CONTENTION_HIGH,
    CONTENTION_COUNT,
};

struct window_pool {
    atomic_bool is_shared;
    _Atomic int64_t review_ns, stall_ns;
    _Atomic int64_t resized_ns;             /* when a probe last began or ended */
    _Atomic int64_t used_ns, background_ns; /* the last IO of a tenant, and of background.c */
    _Atomic uint32_t largest_bytes;         /* of a slice that has not had to wait */

    /* For sizing the windows. */
    struct list users;               /* the shares that have had IO lately */
    double depths[CONTENTION_COUNT]; /* the cost that the pool should have in flight */
    enum contention contention;
    double latency_ns; /* the mean, weighted by the time that each IO has spent in the pool */
    double rounding;
    int64_t measured_ns;

    /* Of the last probe. */
    double full_depth, probed_depth, last_error;
    int64_t probed_ns;
    int pause;
    bool is_probing;
};

/* window.c */

/* From any thread. Returns true if the request, or its next slice, may go to the store now, and
 * otherwise it has to be queued. A request that gets a `cost` is counted, and has to be ended. IO
 * in a pool that is not shared is counted only if `must_count`, or if it has to be sliced. IO that
 * is not counted may overtake IO that waits. */
bool window_admit(struct qos_volume *volume, struct qos_request *request, bool must_count,
                  int64_t now_ns);

/* From any thread. Returns whether the tenant has IO waiting, for which there may now be room. */
bool window_end(struct qos_volume *volume, struct qos_request *request, int64_t now_ns);

void window_enqueue(struct qos_volume *volume, struct qos_request *request, int64_t now_ns);
void window_withdraw(struct qos_volume *volume, struct qos_request *request);

/* Counts and returns the next request that fits, or NULL. Call it until it returns NULL, after
 * window_enqueue() and whenever window_end() has returned true. */
struct qos_request *window_next(struct qos_share *share, int64_t now_ns);

/* window_review.c */

/* Tells the pool that the tenant uses it, unless `share` is NULL, and sets the windows anew if that
 * is due. If it returns true, call window_next() for each share in the pool's `users`. */
bool window_review(struct qos_pool *pool, struct qos_share *share, int64_t now_ns);
