/* Works out each tenant's floor, and decides the claims that come near it.
 *
 * A census is old as soon as it has been taken. So a floor assumes that the tenant itself has taken
 * all the space that has gone since. That is safe however fast it writes, but too strict for the
 * others, and so only a current census refuses a claim. */
#include "blockd/store/guard/state.h"
#include "common/clock.h"
#include "common/index.h"
#include "quota/space_floor.h"

/* More than IO can take between two looks at a pool that is not being watched. */
#define UNWATCHED_BYTES (64 * GIB)

/* Stays free for thick volumes, in a pool that lends their space. */
#define THICK_MARGIN_BYTES (2 * POOL_LENT_BYTES)

enum {
    WAKE_PART = 16, /* of the room that may be claimed before the next look */
    DRIFT_PART = 4,
    CURRENT_MS = 1000,
    CURRENT_DURATIONS = 20,
    OUTDATED_MS = 60 * 1000,
    IO_WAIT_MS = 2000,
    OTHER_WAIT_MS = 10 * 1000,
};

/* What the largest tenants leave beyond their part, so that a small pool does not count as full. */
static uint64_t margin_for(uint64_t held_bytes)
{
    return MIN(held_bytes / 4, POOL_FULL_BYTES);
}

static uint64_t floor_for(uint64_t held_bytes, uint64_t room_bytes)
{
    uint64_t margin = margin_for(held_bytes);

    return margin + space_floor(held_bytes, room_bytes - MIN(margin, room_bytes));
}

/* It is high enough for any tenant, and needs no census. */
static uint64_t highest_floor(const struct space_guard *guard)
{
    return floor_for(guard->total_bytes, 0);
}

static uint64_t thick_margin(const struct space_guard *guard)
{
    return guard->census.has_thick && guard->pool->type->lends_thick_space ? THICK_MARGIN_BYTES : 0;
}

static bool has_one_holder(const struct census *census)
{
    return census->number && census->holder_count <= 1;
}

/* No write is refused before. */
static bool is_low(const struct space_guard *guard)
{
    return pool_is_low(guard->room_bytes, guard->total_bytes);
}

static bool is_near(const struct space_guard *guard)
{
    return is_low(guard) || guard->room_bytes < highest_floor(guard) + UNWATCHED_BYTES;
}

/* Writes change nothing for a lone tenant. */
static bool has_changed(const struct space_guard *guard)
{
    const struct census *census = &guard->census;
    uint64_t drift =
        MAX(guard->room_bytes, census->room_bytes) - MIN(guard->room_bytes, census->room_bytes);

    return !census->number || census->change_count != guard->change_count ||
           (census->holder_count > 1 && drift > census->room_bytes / DRIFT_PART);
}

static uint64_t age_ms(const struct census *census)
{
    return monotonic_ms() - census->ended_ms;
}

bool floors_are_outdated_locked(const struct space_guard *guard)
{
    bool has_claims = guard->claimed != guard->census.claimed;

    if (!guard->total_bytes || !is_near(guard))
        return false;
    if (has_changed(guard))
        return has_claims || is_low(guard);
    return has_claims && age_ms(&guard->census) > OUTDATED_MS;
}

static const struct holder *holder_of(const struct space_account *account)
{
    return index_find(&account->guard->census.holders, account->tenant_id);
}

static uint64_t held_by(const struct space_account *account)
{
    const struct holder *holder = holder_of(account);

    return holder ? holder->held_bytes : 0;
}

/* In a pool that is not overcommitted, writes need leave only what the other tenants can take. */
static uint64_t most_for_others(const struct census *census, const struct holder *holder)
{
    if (!census->number || census->is_overcommitted)
        return UINT64_MAX;
    return MAX(census->unwritten_bytes - (holder ? holder->unwritten_bytes : 0), 0);
}

void floors_assign_locked(void *object, UNUSED void *unused)
{
    struct space_account *account = object;
    const struct census *census = &account->guard->census;
    uint64_t floor_bytes = MIN(floor_for(held_by(account) + census->room_bytes, 0),
                               most_for_others(census, holder_of(account)));

    account->floor_bytes =
        MAX(has_one_holder(census) ? 0 : floor_bytes, thick_margin(account->guard));
}

/* An old census will do in a low pool, where the next one is on its way. */
static bool is_census_usable(const struct space_guard *guard)
{
    return guard->census.number && (!has_changed(guard) || is_low(guard));
}

static void publish(struct space_guard *guard, const struct pool_space *space, uint64_t ended)
{
    LOCKED(&guard->lock);

    guard->total_bytes = space->total_bytes;
    guard->room_bytes = space->free_bytes - space->unmappable_bytes;
    guard->limit = ended + guard->room_bytes;
    guard->wake_at = (uint64_t)guard->claimed + guard->room_bytes / WAKE_PART;
    guard->common_floor_bytes = is_census_usable(guard) ? 0 : highest_floor(guard);

    bool is_exempt = has_one_holder(&guard->census) && !thick_margin(guard) && !has_changed(guard);
    guard->is_watching = guard->total_bytes && !guard->is_stopping && is_near(guard) && !is_exempt;
}

/* `ended` is read first, so that the free space shows all that those claims have taken. */
void floors_measure(struct space_guard *guard)
{
    LOCKED(&guard->measure_lock);
    struct pool *pool = guard->pool;
    uint64_t ended = guard->ended;
    struct pool_space space = {0};

    if (!pool)
        return;
    if (pool->ops->space(pool, &space) < 0)
        space = (struct pool_space){0};
    publish(guard, &space, ended);
}

static bool is_alone(const struct space_claim *claim)
{
    const struct census *census = &claim->account->guard->census;

    return census->number && census->holder_count == !!holder_of(claim->account);
}

/* Applies what differs between the kinds of claim to a floor. The other tenants are taken to have
 * written `written_bytes` since the census. */
static uint64_t adjust(const struct space_claim *claim, uint64_t floor_bytes,
                       uint64_t written_bytes)
{
    const struct space_guard *guard = claim->account->guard;
    uint64_t most_bytes = most_for_others(&guard->census, holder_of(claim->account));

    if (is_io_claim(claim))
        floor_bytes = MIN(floor_bytes, most_bytes - MIN(written_bytes, most_bytes));
    if (is_alone(claim))
        floor_bytes = 0;
    if (claim->kind == CLAIM_METADATA)
        return (floor_bytes + MIN(floor_bytes, POOL_FULL_BYTES)) / 2;
    return MAX(floor_bytes, claim->kind == CLAIM_COPY ? POOL_FULL_BYTES : thick_margin(guard));
}

static uint64_t gone_since_census(const struct space_guard *guard)
{
    return guard->census.room_bytes - MIN(guard->room_bytes, guard->census.room_bytes);
}

/* What stays free after the claim, even if the tenant has grown since the census. */
static uint64_t safe_floor(const struct space_waiter *waiter)
{
    const struct space_claim *claim = &waiter->claim;
    const struct space_guard *guard = claim->account->guard;
    uint64_t held_bytes = held_by(claim->account) + gone_since_census(guard);
    bool is_counted = guard->census.number >= waiter->census_number ||
                      (is_census_usable(guard) && claim->kind != CLAIM_RESERVATION);

    return is_counted ? adjust(claim, floor_for(held_bytes, guard->room_bytes), 0)
                      : highest_floor(guard);
}

/* What has to stay free once the tenant has taken so much more, if the census is right. */
static uint64_t counted_floor(uint64_t held_bytes, uint64_t more_bytes)
{
    return margin_for(held_bytes) + space_to_leave(held_bytes + more_bytes);
}

static bool fits_above(const struct space_claim *claim, uint64_t floor_bytes)
{
    return claim->account->guard->room_bytes >= floor_bytes + claim->bytes;
}

/* IO waits for the other claims for as long as they last, as it would in the pool. */
static int take(const struct space_waiter *waiter, uint64_t floor_bytes, bool is_late)
{
    if (claim_above(&waiter->claim, floor_bytes))
        return 0;
    waiter->claim.account->guard->is_crowded = true;
    return is_late && waiter->blocks_thread ? -ENOSPC : UNDECIDED;
}

static void begin_waiting(struct space_waiter *waiter, const struct space_guard *guard)
{
    const struct census *census = &guard->census;
    bool misses_discard =
        waiter->claim.kind == CLAIM_WRITE && census->number < waiter->claim.account->needed_census;
    bool is_current = !has_changed(guard) && !misses_discard &&
                      age_ms(census) < MAX(CURRENT_MS, CURRENT_DURATIONS * census->duration_ms);

    waiter->census_number = is_current ? census->number : guard->censuses_begun + 1;
    waiter->late_at_ms =
        monotonic_ms() + (is_io_claim(&waiter->claim) ? IO_WAIT_MS : OTHER_WAIT_MS);
}

/* A claim that has waited long enough goes by the last census, however old that is. A pool that
 * does not work gives its own error. */
int floors_decide_locked(struct space_waiter *waiter)
{
    const struct space_claim *claim = &waiter->claim;
    struct space_guard *guard = claim->account->guard;

    if (!guard->total_bytes || guard->is_stopping) {
        guard->claimed += claim->bytes;
        return 0;
    }
    if (!waiter->census_number)
        begin_waiting(waiter, guard);
    bool is_late = monotonic_ms() >= waiter->late_at_ms;
    uint64_t safe_bytes = safe_floor(waiter);
    if (fits_above(claim, safe_bytes))
        return take(waiter, safe_bytes, is_late);

    if (guard->census.number >= waiter->census_number || is_late) {
        uint64_t floor_bytes = adjust(claim, counted_floor(held_by(claim->account), claim->bytes),
                                      gone_since_census(guard));

        if (!fits_above(claim, floor_bytes))
            return -ENOSPC;
        if (is_late)
            return take(waiter, floor_bytes, is_late);
        waiter->census_number = guard->censuses_begun + 1;
    }
    guard->is_census_awaited |= waiter->census_number > guard->censuses_begun;
    return UNDECIDED;
}

/* Within a write's size of the floor, large writes are refused already. */
static bool is_refused_locked(const struct space_guard *guard, const struct holder *holder)
{
    uint64_t write_bytes = guard->pool->allocation_bytes + POOL_FULL_BYTES;

    if (!holder || !is_low(guard) || has_one_holder(&guard->census))
        return false;
    return guard->room_bytes < MIN(counted_floor(holder->held_bytes, write_bytes) + write_bytes,
                                   most_for_others(&guard->census, holder));
}

bool space_account_is_refused(struct space_account *account)
{
    if (!account)
        return false;
    LOCKED(&account->guard->lock);
    return account->guard->pool && is_refused_locked(account->guard, holder_of(account));
}

struct refusal_count {
    const struct space_guard *guard;
    unsigned count;
};

static void count_if_refused(void *holder, void *context)
{
    struct refusal_count *refused = context;

    refused->count += is_refused_locked(refused->guard, holder);
}

unsigned space_guard_count_refused(struct space_guard *guard)
{
    struct refusal_count refused = {.guard = guard};
    LOCKED(&guard->lock);

    index_for_each(&guard->census.holders, count_if_refused, &refused);
    return refused.count;
}
