/* Keeps one tenant from taking the last of a pool; see quota/space_floor.h for the rule.
 *
 * Whatever may take space first claims the most that it can take, and ends the claim when the
 * pool's free space shows what it has taken. A claim that fits above its tenant's floor is one
 * atomic addition. Any other waits for the guard's thread, which looks at the pool again. Floors
 * come from a census of what each tenant holds, which is taken only when the pool is near enough to
 * full. */
#pragma once

#include "blockd/store/pool.h"

/* One volume or snapshot, as the node has recorded it. */
struct guarded_volume {
    uint64_t size_bytes;
    char id[ID_SIZE], tenant_id[ID_SIZE];
    bool thick;
};

/* Fills in the pool's volumes that follow `after_id`, sorted by ID, and returns how many. */
typedef int guarded_volume_lister(void *context, const char *after_id,
                                  struct guarded_volume *volumes, size_t capacity);

int space_guard_new(guarded_volume_lister *list, void *context, struct space_guard **guard);

/* Until it has started, and once it has stopped, the guard grants every claim. Stopping may wait
 * for the pool. */
int space_guard_start(struct space_guard *guard, struct pool *pool);
void space_guard_stop(struct space_guard *guard);

/* Its accounts have to be closed first. Accepts NULL. */
void space_guard_free(struct space_guard *guard);

/* Call it when a volume has come, has gone or has changed its size or contents. */
void space_guard_note_change(struct space_guard *guard);

/* How many tenants may take no more of the pool, although it has space left. */
unsigned space_guard_count_refused(struct space_guard *guard);

/* A tenant in one pool. Without a guard the account is NULL, which all functions accept. */
struct space_account;

int space_account_open(struct space_guard *guard, const char *tenant_id,
                       struct space_account **account);
void space_account_close(struct space_account **account); /* suits AUTO() */
bool space_account_is_refused(struct space_account *account);

/* For space that the tenant holds outside its recorded volumes, as in an unfinished copy. */
void space_account_add_unlisted(struct space_account *account, int64_t bytes);

enum claim_kind {
    CLAIM_WRITE,
    CLAIM_METADATA, /* for a discard of shared data, or a reflink; it may go lower than a write */
    CLAIM_OWN,      /* for space that a thick volume frees and takes again; never refused */
    CLAIM_COPY,     /* for data that is copied in the background */
    CLAIM_RESERVATION, /* for a thick volume */
};

struct space_claim {
    struct space_account *account;
    enum claim_kind kind;
    uint64_t bytes;
};

/* The claim for one write of a copy. */
struct space_claim space_claim_for_copy(struct space_account *account, const struct store_io *io,
                                        bool thick);

/* These two may block for some seconds. They return -ENOSPC for a refusal. */

int space_claim_take(const struct space_claim *claim);

/* Returns 0 if the claim would be granted now, and takes nothing. */
int space_claim_test(const struct space_claim *claim);

/* The rest is for workers too. */

void space_claim_end(const struct space_claim *claim);

/* For a part of a long reservation that the pool's free space shows already. Accepts NULL. */
void space_claim_end_part(struct space_claim *claim, uint64_t bytes);

/* The tenant's writes are then not refused before the discarded space has been freed. */
void space_account_note_discard(struct space_account *account);

/* If not, IO needs no claims for now. */
bool space_account_is_watched(const struct space_account *account);

/* The claim for a change to a volume of a watched account. Its `bytes` are 0 if it needs none. */
struct space_claim space_claim_for(struct space_account *account, const struct store_io *io,
                                   bool thick);

bool space_claim_try(const struct space_claim *claim);

struct space_waiter {
    struct message message;
    struct space_claim claim;
    /* Runs on the guard's thread, with `status` as space_claim_take() would return it. */
    void (*decided)(struct space_waiter *waiter);
    int status;

    /* Private to the guard. */
    uint64_t late_at_ms, census_number;
    bool blocks_thread;
};

/* For a claim that space_claim_try() has not granted. */
void space_claim_await(struct space_waiter *waiter);
