/* The guard's thread, which looks at the pool's space and answers the claims that wait. */
#include <poll.h>
#include <stdlib.h>

#include "blockd/store/guard/state.h"
#include "common/latch.h"

enum {
    IDLE_MS = 1000,
    CENSUS_POLL_MS = 20,
    ROUND_NS = 500 * 1000,
    /* After a census, the next one waits for so many times its duration. */
    REST_FACTOR = 20,
    AWAITED_REST_FACTOR = 3,
};

/* Returns how long to wait for the next round. */
static int order_census_locked(struct space_guard *guard)
{
    const struct census *census = &guard->census;
    unsigned factor = guard->is_census_awaited ? AWAITED_REST_FACTOR : REST_FACTOR;
    uint64_t due_ms = census->ended_ms + factor * census->duration_ms, now_ms = monotonic_ms();

    if (guard->is_census_ordered ||
        !(guard->is_census_awaited || floors_are_outdated_locked(guard)))
        return IDLE_MS;
    if (now_ms < due_ms)
        return MIN(due_ms - now_ms, IDLE_MS);
    guard->is_census_ordered = true;
    pthread_cond_signal(&guard->census_ordered);
    return IDLE_MS;
}

/* Returns how long to wait for the next round. */
static int run_round(struct space_guard *guard)
{
    floors_measure(guard);
    LOCKED(&guard->lock);
    guard->is_crowded = guard->is_census_awaited = false;
    list_for_each (struct space_waiter, waiter, &guard->waiters, message.link) {
        waiter->status = floors_decide_locked(waiter);
        if (waiter->status != UNDECIDED) {
            list_remove(&waiter->message.link);
            waiter->decided(waiter);
        }
    }
    int wait_ms = order_census_locked(guard);
    if (guard->is_crowded)
        return 0;
    return list_is_empty(&guard->waiters) ? wait_ms : MIN(wait_ms, CENSUS_POLL_MS);
}

static void *guard_thread(void *argument)
{
    struct space_guard *guard = argument;

    pthread_setname_np(pthread_self(), "berth-guard");
    for (bool is_last = false; !is_last;) {
        is_last = guard->is_stopping;
        mailbox_dispatch(&guard->mailbox);
        int wait_ms = run_round(guard);
        nanosleep(&(struct timespec){.tv_nsec = ROUND_NS}, NULL);
        poll(&(struct pollfd){.fd = guard->mailbox.fd, .events = POLLIN}, 1,
             guard->is_stopping ? 0 : wait_ms);
    }
    return NULL;
}

static void enlist(struct message *message)
{
    struct space_waiter *waiter = CONTAINER_OF(message, struct space_waiter, message);

    list_append(&waiter->claim.account->guard->waiters, &message->link);
}

void space_claim_await(struct space_waiter *waiter)
{
    waiter->census_number = 0;
    mailbox_post(&waiter->claim.account->guard->mailbox, &waiter->message, enlist);
}

struct blocked {
    struct space_waiter waiter;
    struct latch decided;
};

static void unblock(struct space_waiter *waiter)
{
    latch_open(&CONTAINER_OF(waiter, struct blocked, waiter)->decided);
}

/* It posts under the lock, so that the guard's thread cannot have ended. */
static int decide_or_enlist(struct space_waiter *waiter)
{
    struct space_guard *guard = waiter->claim.account->guard;

    floors_measure(guard);
    LOCKED(&guard->lock);
    int r = floors_decide_locked(waiter);
    if (r == UNDECIDED)
        mailbox_post(&guard->mailbox, &waiter->message, enlist);
    return r;
}

int space_claim_take(const struct space_claim *claim)
{
    struct blocked blocked = {
        .waiter = {.claim = *claim, .decided = unblock, .blocks_thread = true}};

    latch_init(&blocked.decided);
    int r = claim->account && claim->bytes ? decide_or_enlist(&blocked.waiter) : 0;
    if (r != UNDECIDED)
        return r;
    latch_wait(&blocked.decided, LATCH_FOREVER);
    return blocked.waiter.status;
}

int space_claim_test(const struct space_claim *claim)
{
    int r = space_claim_take(claim);

    if (r == 0 && claim->account)
        claim->account->guard->claimed -= claim->bytes;
    return r;
}

void space_guard_note_change(struct space_guard *guard)
{
    guard->change_count++;
    mailbox_wake(&guard->mailbox);
}

int space_guard_new(guarded_volume_lister *list, void *context, struct space_guard **created)
{
    struct space_guard *guard = aligned_alloc(alignof(struct space_guard), sizeof(*guard));

    if (!guard)
        return -ENOMEM;
    *guard = (struct space_guard){.list = list,
                                  .context = context,
                                  .measure_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .census_ordered = PTHREAD_COND_INITIALIZER};
    list_init(&guard->waiters);
    int r = mailbox_init(&guard->mailbox);
    if (r < 0)
        space_guard_free(guard);
    else
        *created = guard;
    return r;
}

static void join_threads(struct space_guard *guard, bool has_both)
{
    pthread_mutex_lock(&guard->lock);
    guard->is_stopping = true;
    pthread_cond_signal(&guard->census_ordered);
    pthread_mutex_unlock(&guard->lock);
    mailbox_wake(&guard->mailbox);
    if (has_both)
        pthread_join(guard->thread, NULL);
    pthread_join(guard->census_thread, NULL);
}

int space_guard_start(struct space_guard *guard, struct pool *pool)
{
    guard->is_stopping = false;
    int r = -pthread_create(&guard->census_thread, NULL, census_thread, guard);
    if (r == 0 && (r = -pthread_create(&guard->thread, NULL, guard_thread, guard)) < 0)
        join_threads(guard, false);
    if (r < 0)
        return r;
    guard->pool = pool;
    floors_measure(guard);
    return 0;
}

void space_guard_stop(struct space_guard *guard)
{
    join_threads(guard, true);
}

void space_guard_free(struct space_guard *guard)
{
    if (!guard)
        return;
    census_done(&guard->census);
    mailbox_destroy(&guard->mailbox);
    free(guard);
}
