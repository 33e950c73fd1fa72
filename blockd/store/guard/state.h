/* Declarations shared by the files of the space guard. */
#pragma once

#include <stdalign.h>

#include "blockd/store/guard/guard.h"
#include "common/lock.h"

/* What one tenant holds. */
struct holder {
    char tenant_id[ID_SIZE];
    uint64_t held_bytes;
    double size_bytes, unwritten_bytes;
};

struct census {
    uint64_t number;       /* counts from 1; 0 if there has been none */
    uint64_t change_count; /* the guard's, when the census began; and so are the next two */
    uint64_t room_bytes;
    int64_t claimed;
    uint64_t ended_ms, duration_ms;

    void *holders; /* an index. A lone tenant's volumes are not weighed. */
    unsigned holder_count;
    bool has_thick;
    bool is_overcommitted;
    double unwritten_bytes; /* what all holders can still take, by their sizes */
};

struct space_account {
    char tenant_id[ID_SIZE];
    struct space_guard *guard;
    _Atomic uint64_t floor_bytes; /* for its writes */
    _Atomic int64_t unlisted_bytes;
    _Atomic uint64_t needed_census; /* an earlier one may not refuse its writes */
    unsigned users;                 /* under the guard's lock */
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): workers write to one line only
struct space_guard {
    /* Sums over all claims that have been granted, and over those that have ended. They wrap. */
    alignas(64) _Atomic int64_t claimed, ended;

    /* Set by the guard's thread. */
    alignas(64) atomic_bool is_watching;
    atomic_bool is_crowded;              /* a claim fits, but not beside those that are under way */
    _Atomic int64_t limit;               /* `claimed` may get there before the pool is used up */
    _Atomic int64_t wake_at;             /* the value of `claimed` at which to look again */
    _Atomic uint64_t common_floor_bytes; /* stands for every account's, unless it is 0 */

    guarded_volume_lister *list;
    void *context;
    struct mailbox mailbox;
    _Atomic uint64_t change_count, censuses_begun;
    atomic_bool is_stopping;
    pthread_t thread, census_thread;
    struct list waiters; /* the thread's own */

    _Atomic(struct pool *) pool;  /* NULL until the guard has started; constant afterwards */
    pthread_mutex_t measure_lock; /* is held across calls to the pool, and comes before `lock` */

    pthread_mutex_t lock;             /* guards the rest */
    void *accounts;                   /* an index */
    uint64_t total_bytes, room_bytes; /* 0 while the pool does not work */
    struct census census;
    bool is_census_ordered, is_census_awaited;
    pthread_cond_t census_ordered;
};

static inline bool is_io_claim(const struct space_claim *claim)
{
    return claim->kind < CLAIM_COPY;
}

/* claims.c. Takes the claim if that much then stays free, whatever the others take. */
bool claim_above(const struct space_claim *claim, uint64_t floor_bytes);

/* floors.c */

/* Takes in the pool's space, and sets what the workers go by. */
void floors_measure(struct space_guard *guard);

/* Sets an account's floor from the census. The second argument is unused. */
void floors_assign_locked(void *account, void *unused);

/* Whether the census has to be taken again, though no claim waits for it. */
bool floors_are_outdated_locked(const struct space_guard *guard);

enum {
    UNDECIDED = 1
};

/* Returns 0 and takes the claim, or returns a refusal or UNDECIDED. */
int floors_decide_locked(struct space_waiter *waiter);

/* census.c */
void *census_thread(void *guard);
void census_done(struct census *census);
