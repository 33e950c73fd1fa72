/* The node's pools. A pool that cannot be opened is "missing": the node serves its other pools, and
 * a thread keeps trying to open it. Once opened, a pool stays open until the node stops. */
#pragma once

#include <stdatomic.h>

#include "blockd/options.h"
#include "common/latch.h"

struct node;

enum {
    STALL_MS = 5000
};

struct pool_slot {
    /* Constant once the node has started. */
    struct node *node;
    char name[POOL_NAME_MAX_BYTES + 1];
    const struct pool_config *config; /* NULL if the pool has volumes but is not configured */
    struct pool placeholder;
    struct space_guard *guard;
    pthread_t watcher;
    bool has_watcher;

    _Atomic(struct pool *) pool; /* `placeholder` while it is missing */
    atomic_bool may_be_new;      /* a blank location may be set up as this pool */
    atomic_bool has_resumed;     /* its attached volumes have been opened */
    atomic_bool has_stalled_io;
    _Atomic uint64_t call_began_ms; /* when the watcher's current call began, or 0 */
    atomic_uint attempts;           /* finished attempts to open the pool */
    atomic_uint progress;           /* grows while its attached volumes are being opened */
    struct latch started; /* the first attempt has ended, and has opened the attached volumes */
    struct latch ended;   /* the watcher has ended */

    /* Under the node's lock. */
    int open_status; /* of the last attempt */
    struct error open_error;
};

static inline bool pool_is_missing(const struct pool_slot *slot)
{
    return slot->pool == &slot->placeholder;
}

static inline bool pool_has_stalled(const struct pool_slot *slot)
{
    uint64_t call_began_ms = slot->call_began_ms;

    return slot->has_stalled_io || (call_began_ms && monotonic_ms() - call_began_ms >= STALL_MS);
}

/* Work on one pool checks this before it cleans up in another, so that a broken pool does not hold
 * it up. `berthctl check` finds whatever is left behind. */
static inline bool pool_answers(const struct pool_slot *slot)
{
    return !pool_has_stalled(slot) && pool_works(slot->pool);
}

/* Makes the slots. Every pool starts as missing. */
int pools_init(struct node *node, struct error *error);
void pools_close(struct node *node);

struct pool_slot *pools_find_slot(struct node *node, const char *name);
struct qos_pool *pool_scheduler(const struct pool_slot *slot);
struct pool *pools_find(struct node *node, const char *name);

/* Returns 1 if the pool has volumes that have not been given up. */
int pool_holds_volumes_locked(struct node *node, const char *name);

/* Gives up the volumes of a pool that does not work, so that a blank pool can take its place. It
 * deletes no data. */
int pool_abandon(struct node *node, const char *name);

/* The SQL assignments that mark a volume as given up. */
#define VOLUME_IS_LOST "is_lost = 1, is_damaged = 0, has_failed = 0, is_unpublished = 0"
