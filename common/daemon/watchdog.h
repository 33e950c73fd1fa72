/* Feeds systemd's watchdog for as long as the process's threads make progress.
 *
 * A thread that is in uninterruptible sleep, as on a stalled disk, does not count as stuck. It
 * cannot be killed, so a restart would only end what the other threads still serve. */
#pragma once

#include <stddef.h>

#include "common/latch.h"

struct thread_probe {
    const char *name;
    /* Wakes the thread, and returns a count that grows once the thread has run. It must not
     * block. */
    uint64_t (*ping)(void *context);
    void *context;
    /* The thread does not count as stuck while a thread of this name is in uninterruptible sleep.
     * NULL matches any name, and suits a thread that waits for others. */
    const char *thread_name;
};

struct watchdog {
    _Atomic uint64_t main_ticks; /* the main thread increments this every few seconds */

    /* Private. */
    struct watched_thread *probes;
    size_t count;
    uint64_t limit_ms;
    struct latch stop;
    pthread_t thread;
};

/* Does nothing unless systemd has asked for it. */
int watchdog_start(struct watchdog *watchdog, const struct thread_probe *probes, size_t count);
void watchdog_stop(struct watchdog *watchdog);
