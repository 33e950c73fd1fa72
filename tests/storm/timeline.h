/* The time of the simulation, which is either real or virtual.
 *
 * Everything but the server is a timer, and timers fire on the server's own thread: while it waits
 * for a command of the device, or in epoll_wait(). So nothing needs a lock, and a run in virtual
 * time repeats exactly. Virtual time passes only in those two places, and the server sees it
 * through its ordinary clock. */
#pragma once

#include "common/clock.h"
#include "common/list.h"

struct timer {
    struct list link;
    uint64_t due_ns;
    void (*fire)(struct timer *timer);
};

/* `meanwhile` stands for the application's threads, and runs whenever time passes. */
void timeline_start(bool is_virtual, void (*meanwhile)(void));
void timeline_stop(void);

/* Within a timer this is the time at which it was due, however late it fires. */
uint64_t timeline_now_ns(void);

/* Blocks the server for that long. */
void timeline_spend(uint64_t ns);

/* A timer starts out zeroed. Setting it again replaces its last setting. */
void timer_set(struct timer *timer, uint64_t delay_ns, void (*fire)(struct timer *));
void timer_cancel(struct timer *timer);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->fire != NULL;
}
