/* Counts what each tenant holds in a pool. That takes time in proportion to the pool's data, so it
 * has a thread of its own. */
#include <stdlib.h>

#include "blockd/store/guard/state.h"
#include "common/clock.h"
#include "common/index.h"

enum {
    VOLUMES_AT_ONCE = 128
};

struct count {
    struct space_guard *guard;
    struct census census;
    struct pool_scales scales;
    uint64_t total_bytes;
    double size_bytes;
};

void census_done(struct census *census)
{
    tdestroy(census->holders, free);
    census->holders = NULL;
}

static struct holder *find_or_add(struct census *census, const char *tenant_id)
{
    struct holder *holder = index_find(&census->holders, tenant_id);

    if (holder || !(holder = calloc(1, sizeof(*holder))))
        return holder;
    memcpy(holder->tenant_id, tenant_id, ID_SIZE);
    if (index_add(&census->holders, holder) < 0) {
        free(holder);
        return NULL;
    }
    census->holder_count++;
    return holder;
}

static void add_size(struct count *count, struct holder *holder,
                     const struct guarded_volume *volume)
{
    holder->size_bytes += volume->size_bytes;
    count->census.has_thick |= volume->thick;
}

/* What cannot be weighed has been deleted meanwhile, or is damaged. */
static void add_weight(struct count *count, struct holder *holder,
                       const struct guarded_volume *volume)
{
    struct pool *pool = count->guard->pool;
    uint64_t bytes = 0;

    if (pool->ops->weigh(pool, volume->id, &count->scales, &bytes) == 0)
        holder->held_bytes = MIN(holder->held_bytes + bytes, count->total_bytes);
}

static int add_each(struct count *count,
                    void (*add)(struct count *, struct holder *, const struct guarded_volume *))
{
    struct space_guard *guard = count->guard;
    struct guarded_volume volumes[VOLUMES_AT_ONCE];
    char after_id[ID_SIZE] = "";
    int found;

    while ((found = guard->list(guard->context, after_id, volumes, VOLUMES_AT_ONCE)) > 0) {
        for (int i = 0; i < found; i++) {
            struct holder *holder = find_or_add(&count->census, volumes[i].tenant_id);

            if (!holder || guard->is_stopping)
                return holder ? -ECANCELED : -ENOMEM;
            add(count, holder, &volumes[i]);
        }
        memcpy(after_id, volumes[found - 1].id, ID_SIZE);
    }
    return found;
}

static void add_unlisted(void *object, void *census)
{
    struct space_account *account = object;
    int64_t bytes = account->unlisted_bytes;
    struct holder *holder = bytes > 0 ? find_or_add(census, account->tenant_id) : NULL;

    if (holder) {
        holder->held_bytes += bytes;
        holder->size_bytes += bytes;
    }
}

/* A type whose weights are too high must not make a tenant hold more than is used. */
static void add_up(void *object, void *context)
{
    struct holder *holder = object;
    struct count *count = context;

    holder->held_bytes = MIN(holder->held_bytes, count->total_bytes - count->census.room_bytes);
    count->size_bytes += holder->size_bytes;
    holder->unwritten_bytes = MAX(holder->size_bytes - holder->held_bytes, 0);
    count->census.unwritten_bytes += holder->unwritten_bytes;
}

/* The room is from before the count, so the floors are safe whatever is written meanwhile. */
static void begin(struct count *count)
{
    struct space_guard *guard = count->guard;

    count->census.change_count = guard->change_count;
    count->census.claimed = guard->claimed;
    floors_measure(guard);
    LOCKED(&guard->lock);
    count->census.room_bytes = MIN(guard->room_bytes, guard->total_bytes);
    count->total_bytes = guard->total_bytes;
    count->scales.number = count->census.number;
    index_for_each(&guard->accounts, add_unlisted, &count->census);
}

static int take(struct count *count)
{
    struct pool *pool = count->guard->pool;

    if (pool->ops->settle_space)
        pool->ops->settle_space(pool);
    begin(count);
    int r = add_each(count, add_size);
    if (r == 0 && count->census.holder_count > 1)
        r = add_each(count, add_weight);
    free(count->scales.marks);
    index_for_each(&count->census.holders, add_up, count);
    count->census.is_overcommitted = count->size_bytes > count->total_bytes;
    return r;
}

/* After a failure the last census stays, but its time is that of the attempt, which delays the
 * next. */
static void take_and_publish_locked(struct space_guard *guard)
{
    struct count count = {guard, .census.number = ++guard->censuses_begun};
    uint64_t began_ms = monotonic_ms();

    pthread_mutex_unlock(&guard->lock);
    int r = take(&count);
    pthread_mutex_lock(&guard->lock);
    census_done(r < 0 ? &count.census : &guard->census);
    if (r == 0)
        guard->census = count.census;
    guard->census.ended_ms = monotonic_ms();
    guard->census.duration_ms = guard->census.ended_ms - began_ms;
    guard->is_census_ordered = false;
    index_for_each(&guard->accounts, floors_assign_locked, NULL);
    mailbox_wake(&guard->mailbox);
}

void *census_thread(void *argument)
{
    struct space_guard *guard = argument;

    pthread_setname_np(pthread_self(), "berth-census");
    LOCKED(&guard->lock);
    while (!guard->is_stopping) {
        if (guard->is_census_ordered)
            take_and_publish_locked(guard);
        else
            pthread_cond_wait(&guard->census_ordered, &guard->lock);
    }
    return NULL;
}
