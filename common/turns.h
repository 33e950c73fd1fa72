/* A number of slots, which threads take on behalf of accounts. An account's threads are served in
 * order. Among accounts, the one that has held slots for the least time goes first, as in
 * start-time fair queuing, and being idle saves nothing up.
 *
 * An account gets a further slot only while it holds fewer than are free beyond the reserve. So
 * the more accounts are busy, the less each may hold, and an account that holds nothing finds a
 * slot free. Any thread may call these functions. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/list.h"

#define TURNS_NO_DEADLINE UINT64_MAX

struct turn_rules {
    unsigned slots;
    unsigned most_each; /* that one account may hold */
    unsigned reserve;   /* slots that are only for accounts that hold none */

    /* An account that has kept another waiting then rests for as long as it held the slot. A
     * request that needs several turns then waits for one long turn of another, and not for one
     * each time. */
    bool has_rests;
};

struct turns {
    struct turn_rules rules;
    pthread_mutex_t lock;
    unsigned free;
    uint64_t clock_ns;    /* the `spent_ns` of the account that was served last */
    struct list accounts; /* that have waiters */
};

/* One user's standing in one `struct turns`. It starts zeroed, apart from the first field. */
struct turn_account {
    bool is_privileged; /* it may take any free slot, never rests, and its time counts less */

    unsigned held;
    uint64_t spent_ns, rests_until_ns;
    struct list link, waiters;
};

/* A slot that has been taken. */
struct turn {
    struct turns *turns; /* NULL if there is none */
    struct turn_account *account;
    uint64_t began_ns;
};

void turns_init(struct turns *turns, struct turn_rules rules);

/* Waits for a slot, or returns -ETIMEDOUT at the deadline, which is on the monotonic clock. With a
 * deadline of 0 it only tries. */
int turn_take(struct turns *turns, struct turn_account *account, uint64_t deadline_ns,
              struct turn *turn);

/* Harmless for a turn that is zeroed or has ended. */
void turn_end(struct turn *turn);

unsigned turns_count_taken(struct turns *turns);
