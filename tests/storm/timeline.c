#include "tests/storm/timeline.h"

#include <assert.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

enum {
    MAX_TICKERS = 8,
    /* So that virtual time also passes for a server that spins. */
    EPOLL_COST_NS = 2000,
};

/* Stands in for a timerfd. */
struct ticker {
    struct timer timer;
    int fd;
    uint64_t interval_ns;
};

static struct {
    bool is_virtual, is_in_background;
    _Atomic uint64_t virtual_ns;
    uint64_t firing_ns; /* 0 outside a timer */
    uint64_t overslept_ns;
    struct list timers; /* by their time */
    struct ticker tickers[MAX_TICKERS];
    unsigned ticker_count;
    void (*meanwhile)(void);
} timeline;

void timeline_start(bool is_virtual, void (*meanwhile)(void))
{
    timeline.virtual_ns = MAX(timeline.virtual_ns, NS_PER_SECOND);
    timeline.is_virtual = is_virtual;
    timeline.meanwhile = meanwhile;
    timeline.ticker_count = timeline.overslept_ns = 0;
    list_init(&timeline.timers);
}

void timeline_stop(void)
{
    list_for_each (struct timer, timer, &timeline.timers, link)
        timer_cancel(timer);
}

uint64_t timeline_now_ns(void)
{
    return timeline.firing_ns ?: monotonic_ns();
}

void timer_cancel(struct timer *timer)
{
    if (timer_is_set(timer))
        list_remove(&timer->link);
    timer->fire = NULL;
}

void timer_set(struct timer *timer, uint64_t delay_ns, void (*fire)(struct timer *))
{
    struct list *later = &timeline.timers;

    timer_cancel(timer);
    *timer = (struct timer){.due_ns = timeline_now_ns() + delay_ns, .fire = fire};
    while (later->previous != &timeline.timers &&
           CONTAINER_OF(later->previous, struct timer, link)->due_ns > timer->due_ns)
        later = later->previous;
    list_append(later, &timer->link);
}

static uint64_t next_due_ns(void)
{
    const struct timer *first = list_first(&timeline.timers, struct timer, link);

    return first ? first->due_ns : UINT64_MAX;
}

static void run_background(void)
{
    timeline.is_in_background = true;
    for (uint64_t now_ns = monotonic_ns(); next_due_ns() <= now_ns;) {
        struct timer *timer = list_first(&timeline.timers, struct timer, link);
        void (*fire)(struct timer *) = timer->fire;

        timeline.firing_ns = timer->due_ns;
        timer_cancel(timer);
        fire(timer);
    }
    timeline.firing_ns = 0;
    timeline.meanwhile();
    timeline.is_in_background = false;
}

static void sleep_until(uint64_t until_ns)
{
    struct timespec until = timespec_from_ns(until_ns);

    if (timeline.is_virtual)
        timeline.virtual_ns = MAX(timeline.virtual_ns, until_ns);
    else
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* What one sleep takes too long is taken off the next ones. Otherwise the machine's timers, and the
 * simulated clients' own work, would count against the server. */
void timeline_spend(uint64_t ns)
{
    uint64_t repaid_ns = MIN(ns, timeline.overslept_ns);
    uint64_t until_ns = monotonic_ns() + ns - repaid_ns;

    assert(!timeline.is_in_background);
    sleep_until(until_ns);
    run_background();
    timeline.overslept_ns += monotonic_ns() - until_ns - repaid_ns;
}

static void tick(struct timer *timer)
{
    struct ticker *ticker = CONTAINER_OF(timer, struct ticker, timer);

    eventfd_write(ticker->fd, 1);
    timer_set(timer, ticker->interval_ns, tick);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for --wrap
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(epoll_wait) __real_epoll_wait, __wrap_epoll_wait;
__typeof__(timerfd_create) __wrap_timerfd_create;
__typeof__(timerfd_settime) __wrap_timerfd_settime;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (!timeline.is_virtual || clock == CLOCK_REALTIME)
        return __real_clock_gettime(clock, now);
    *now = timespec_from_ns(timeline.virtual_ns);
    return 0;
}

int __wrap_epoll_wait(int fd, struct epoll_event *events, int capacity, int timeout_ms)
{
    uint64_t until_ns = timeout_ms < 0 ? UINT64_MAX : monotonic_ns() + timeout_ms * NS_PER_MS;

    if (timeline.is_in_background)
        return __real_epoll_wait(fd, events, capacity, timeout_ms);
    timeline.virtual_ns += EPOLL_COST_NS;
    for (;;) {
        run_background();
        int count = __real_epoll_wait(fd, events, capacity, 0);
        if (count || monotonic_ns() >= until_ns)
            return count;
        assert(MIN(until_ns, next_due_ns()) != UINT64_MAX);
        sleep_until(MIN(until_ns, next_due_ns()));
    }
}

int __wrap_timerfd_create(UNUSED int clock, UNUSED int flags)
{
    assert(timeline.ticker_count < MAX_TICKERS);
    struct ticker *ticker = &timeline.tickers[timeline.ticker_count++];

    *ticker = (struct ticker){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    return ticker->fd;
}

int __wrap_timerfd_settime(int fd, UNUSED int flags, const struct itimerspec *setting,
                           UNUSED struct itimerspec *old)
{
    struct ticker *ticker = timeline.tickers;

    while (ticker->fd != fd)
        ticker++;
    ticker->interval_ns =
        setting->it_interval.tv_sec * NS_PER_SECOND + setting->it_interval.tv_nsec;
    if (ticker->interval_ns)
        timer_set(&ticker->timer, ticker->interval_ns, tick);
    else
        timer_cancel(&ticker->timer);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)
