#include "common/turns.h"

#include <errno.h>

#include "common/clock.h"
#include "common/lock.h"

enum {
    PRIVILEGED_WEIGHT = 16,
    /* A turn that lasts longer has met a stalled disk or peer, which is not the account's doing. */
    CHARGE_MAX_MS = 500,
};

struct waiter {
    struct list link;
    pthread_cond_t woken;
    bool has_slot;
};

void turns_init(struct turns *turns, struct turn_rules rules)
{
    *turns = (struct turns){rules, PTHREAD_MUTEX_INITIALIZER, .free = rules.slots};
    list_init(&turns->accounts);
}

static bool may_take(const struct turns *turns, const struct turn_account *account, uint64_t now_ns)
{
    if (!turns->free || now_ns < account->rests_until_ns)
        return false;
    return account->is_privileged || !account->held ||
           (account->held < turns->rules.most_each &&
            account->held + turns->rules.reserve < turns->free);
}

static struct turn_account *find_next_locked(struct turns *turns, uint64_t now_ns)
{
    struct turn_account *next = NULL;

    list_for_each (struct turn_account, each, &turns->accounts, link) {
        if (may_take(turns, each, now_ns) && (!next || each->spent_ns < next->spent_ns))
            next = each;
    }
    return next;
}

static bool has_waiters(const struct turn_account *account)
{
    return account->waiters.next && !list_is_empty(&account->waiters);
}

static void enqueue_locked(struct turns *turns, struct turn_account *account, struct waiter *waiter)
{
    if (!has_waiters(account)) {
        account->spent_ns = MAX(account->spent_ns, turns->clock_ns);
        list_init(&account->waiters);
        list_append(&turns->accounts, &account->link);
    }
    list_append(&account->waiters, &waiter->link);
}

static void dequeue_locked(struct turn_account *account, struct waiter *waiter)
{
    list_remove(&waiter->link);
    if (!has_waiters(account))
        list_remove(&account->link);
}

static void serve_locked(struct turns *turns, uint64_t now_ns)
{
    for (struct turn_account *next; turns->free && (next = find_next_locked(turns, now_ns));) {
        struct waiter *waiter = list_first(&next->waiters, struct waiter, link);

        dequeue_locked(next, waiter);
        turns->free--;
        turns->clock_ns = MAX(turns->clock_ns, next->spent_ns);
        next->held++;
        waiter->has_slot = true;
        pthread_cond_signal(&waiter->woken);
    }
}

/* Nobody else watches for the end of a rest, so the account's first waiter has to know of it. */
static void announce_rest_locked(struct turn_account *account, uint64_t now_ns)
{
    if (now_ns < account->rests_until_ns && has_waiters(account))
        pthread_cond_signal(&list_first(&account->waiters, struct waiter, link)->woken);
}

static void wait_locked(struct turns *turns, struct waiter *waiter, uint64_t until_ns)
{
    const struct timespec until = timespec_from_ns(until_ns);

    if (until_ns == TURNS_NO_DEADLINE)
        pthread_cond_wait(&waiter->woken, &turns->lock);
    else
        pthread_cond_clockwait(&waiter->woken, &turns->lock, CLOCK_MONOTONIC, &until);
}

int turn_take(struct turns *turns, struct turn_account *account, uint64_t deadline_ns,
              struct turn *turn)
{
    struct waiter waiter = {.woken = PTHREAD_COND_INITIALIZER};
    uint64_t now_ns;

    LOCKED(&turns->lock);
    enqueue_locked(turns, account, &waiter);
    for (;;) {
        now_ns = monotonic_ns();
        serve_locked(turns, now_ns);
        if (waiter.has_slot || now_ns >= deadline_ns)
            break;
        bool rests = now_ns < account->rests_until_ns;
        wait_locked(turns, &waiter,
                    rests ? MIN(account->rests_until_ns, deadline_ns) : deadline_ns);
    }
    if (waiter.has_slot) {
        *turn = (struct turn){turns, account, now_ns};
    } else {
        dequeue_locked(account, &waiter);
        announce_rest_locked(account, now_ns);
    }
    pthread_cond_destroy(&waiter.woken);
    return waiter.has_slot ? 0 : -ETIMEDOUT;
}

static bool has_other_waiters_locked(struct turns *turns, const struct turn_account *account)
{
    list_for_each (struct turn_account, each, &turns->accounts, link) {
        if (each != account)
            return true;
    }
    return false;
}

void turn_end(struct turn *turn)
{
    const struct turn ended = *turn;
    struct turn_account *account = ended.account;
    struct turns *turns = ended.turns;

    if (!turns)
        return;
    turn->turns = NULL;
    LOCKED(&turns->lock);
    uint64_t now_ns = monotonic_ns(),
             held_ns = MIN(now_ns - ended.began_ns, CHARGE_MAX_MS * NS_PER_MS);
    turns->free++;
    account->held--;
    account->spent_ns += held_ns / (account->is_privileged ? PRIVILEGED_WEIGHT : 1);
    if (turns->rules.has_rests && !account->is_privileged &&
        has_other_waiters_locked(turns, account))
        account->rests_until_ns = now_ns + held_ns;
    serve_locked(turns, now_ns);
    announce_rest_locked(account, now_ns);
}

unsigned turns_count_taken(struct turns *turns)
{
    LOCKED(&turns->lock);
    return turns->rules.slots - turns->free;
}
