#include "blockd/store/copier.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "blockd/store/entries.h"
#include "blockd/store/guard/guard.h"
#include "common/clock.h"
#include "common/list.h"
#include "common/lock.h"
#include "common/os/pages.h"
#include "common/zeros.h"

#define SLICE_BYTES MIB
#define DISCARD_BYTES (2 * GIB)

enum {
    COPIES_MAX = 256,
    CHORES_MAX = 64,
    LOW_PART = 4, /* a pool is running low with less than a quarter free */
};

struct copy {
    char id[ID_SIZE], tenant_id[ID_SIZE];
    uint64_t revision;
    struct pool *source_pool;
    struct store *from, *to;
    uint64_t bytes;   /* a multiple of a page */
    bool needs_space; /* the target is thin */
    struct space_account *account;
    uint64_t taken_bytes; /* of the target's pool */

    struct list link;
    uint64_t offset;
    int64_t rests_until_ns; /* for its source's sake; the thread's own */
    int status;             /* -EINPROGRESS until it has ended */
};

struct copier {
    struct pool *pool;
    copier_part_opener *open_part;
    pthread_t thread;
    struct ring ring; /* the thread makes it for its first copy */
    bool has_ring;
    void *buffer;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list copies; /* in round-robin order */
    struct list chores;
    unsigned count, chore_count;
    int64_t rests_until_ns; /* the thread's own */
    struct copy *running;   /* if it is cancelled meanwhile, the thread frees it */
    bool stopping;
};

static int run_io(struct copier *copier, struct store *store, struct store_io io)
{
    io.data = copier->buffer;
    return store_run(store, &copier->ring, &io);
}

static int64_t end_of_rest(struct pool *pool, enum qos_lane lane, uint32_t bytes, int64_t began_ns)
{
    int64_t rest_ns = pool_rest_after(pool, lane, bytes, began_ns);

    return monotonic_ns() + rest_ns;
}

static void note_taken(struct copy *copy, uint64_t bytes)
{
    copy->taken_bytes += bytes;
    space_account_add_unlisted(copy->account, bytes);
}

static int write_slice(struct copier *copier, struct copy *copy, struct store_io io)
{
    const struct space_claim claim = space_claim_for_copy(copy->account, &io, !copy->needs_space);
    int r = space_claim_take(&claim);

    if (r < 0)
        return r;
    r = run_io(copier, copy->to, io);
    note_taken(copy, copy->needs_space ? roundup(io.bytes, copier->pool->allocation_bytes) : 0);
    space_claim_end(&claim);
    return r;
}

static int transfer(struct copier *copier, struct copy *copy, uint64_t offset, uint32_t bytes)
{
    int64_t began_ns = monotonic_ns();
    int r = run_io(copier, copy->from, (struct store_io){STORE_READ, bytes, .offset = offset});

    copy->rests_until_ns = end_of_rest(copy->source_pool, QOS_READ, bytes, began_ns);
    if (copy->source_pool == copier->pool)
        copier->rests_until_ns = copy->rests_until_ns;
    if (r < 0 || is_all_zeros(copier->buffer, bytes))
        return r;
    began_ns = monotonic_ns();
    r = write_slice(copier, copy, (struct store_io){STORE_WRITE, bytes, .offset = offset});
    copier->rests_until_ns = end_of_rest(copier->pool, QOS_WRITE, bytes, began_ns);
    return r;
}

/* Copies the next piece of data or skips the next hole, and moves `*offset` past it. */
static int copy_slice(struct copier *copier, struct copy *copy, uint64_t *offset)
{
    if (*offset == copy->bytes)
        return copy->to->sync(copy->to);
    int bytes = store_find_data(copy->from, &copier->ring, offset, copy->bytes, SLICE_BYTES);
    if (bytes <= 0)
        return bytes ?: -EINPROGRESS;
    *offset += bytes;
    return transfer(copier, copy, *offset - bytes, bytes) ?: -EINPROGRESS;
}

/* Frees a failed copy's space for the volumes now, instead of when its result is collected. */
static void discard_target(struct copier *copier, const struct copy *copy, uint64_t end)
{
    for (uint64_t at = 0; (at = copy->to->skip_holes(copy->to, at)) < end; at += DISCARD_BYTES) {
        const struct store_io io = {STORE_ZERO, MIN(end - at, DISCARD_BYTES), at,
                                    .is_discard = true};

        if (run_io(copier, copy->to, io) < 0)
            return;
    }
}

static void copy_free(struct copy *copy)
{
    if (copy->from)
        copy->from->close(copy->from);
    if (copy->to)
        copy->to->close(copy->to);
    space_account_add_unlisted(copy->account, -(int64_t)copy->taken_bytes);
    space_account_close(&copy->account);
    free(copy);
}

/* The copy goes to the end of the list, behind its tenant's other copies. */
static void send_to_back_locked(struct copier *copier, struct copy *chosen)
{
    struct list moved;

    list_init(&moved);
    list_remove(&chosen->link);
    list_for_each (struct copy, copy, &copier->copies, link) {
        if (strcmp(copy->tenant_id, chosen->tenant_id) == 0) {
            list_remove(&copy->link);
            list_append(&moved, &copy->link);
        }
    }
    list_append(&moved, &chosen->link);
    list_move_all(&copier->copies, &moved);
}

/* If none is ready, it lowers `due_ns` to when one will be. */
static struct copy *next_in_turn_locked(struct copier *copier, int64_t *due_ns)
{
    int64_t now_ns = monotonic_ns();

    list_for_each (struct copy, copy, &copier->copies, link) {
        if (copy->status != -EINPROGRESS)
            continue;
        if (copy->rests_until_ns <= now_ns) {
            send_to_back_locked(copier, copy);
            return copy;
        }
        *due_ns = MIN(*due_ns, copy->rests_until_ns);
    }
    return NULL;
}

static int advance(struct copier *copier, struct copy *copy, uint64_t *offset)
{
    int r = copier->has_ring ? 0 : ring_init(&copier->ring);

    copier->has_ring = r == 0;
    r = r ?: copy_slice(copier, copy, offset);
    if (r == -ENOSPC && copier->has_ring)
        discard_target(copier, copy, *offset);
    return r;
}

static void take_turn(struct copier *copier, struct copy *copy)
{
    uint64_t offset = copy->offset;

    copier->running = copy;
    pthread_mutex_unlock(&copier->lock);
    int status = advance(copier, copy, &offset);
    pthread_mutex_lock(&copier->lock);
    copier->running = NULL;
    copy->offset = offset;
    copy->status = status;
    if (list_is_empty(&copy->link))
        copy_free(copy);
    else if (status != -EINPROGRESS)
        pthread_cond_broadcast(&copier->changed);
}

static bool is_running_low(struct pool *pool)
{
    struct pool_space space = {0};

    return pool->ops->space(pool, &space) < 0 || space.free_bytes < space.total_bytes / LOW_PART;
}

/* Returns whether there is more to do. */
static bool advance_chore(struct copier *copier, struct chore *chore, bool is_stopping)
{
    int64_t began_ns = monotonic_ns();

    if (is_stopping || is_running_low(copier->pool) || !chore->step(chore)) {
        chore->end(chore);
        return false;
    }
    copier->rests_until_ns = end_of_rest(copier->pool, QOS_WRITE, 0, began_ns);
    return true;
}

/* Returns false if there is no chore. */
static bool take_chores_turn(struct copier *copier)
{
    struct chore *chore = list_first(&copier->chores, struct chore, link);
    bool is_stopping = copier->stopping;

    if (!chore)
        return false;
    list_remove(&chore->link);
    pthread_mutex_unlock(&copier->lock);
    bool has_more = advance_chore(copier, chore, is_stopping);
    pthread_mutex_lock(&copier->lock);
    if (has_more)
        list_append(&copier->chores, &chore->link);
    copier->chore_count -= !has_more;
    return true;
}

static void await_change_locked(struct copier *copier, int64_t until_ns)
{
    const struct timespec until = timespec_from_ns(until_ns);

    pthread_cond_clockwait(&copier->changed, &copier->lock, CLOCK_MONOTONIC, &until);
}

static void rest_locked(struct copier *copier)
{
    while (!copier->stopping && (int64_t)monotonic_ns() < copier->rests_until_ns)
        await_change_locked(copier, copier->rests_until_ns);
}

static void *copier_thread(void *argument)
{
    struct copier *copier = argument;

    pthread_setname_np(pthread_self(), "berth-copier");
    pthread_mutex_lock(&copier->lock);
    while (!copier->stopping || !list_is_empty(&copier->chores)) {
        bool had_chore = take_chores_turn(copier);
        int64_t due_ns = INT64_MAX;
        struct copy *copy = copier->stopping ? NULL : next_in_turn_locked(copier, &due_ns);

        if (copy)
            take_turn(copier, copy);
        else if (!had_chore)
            await_change_locked(copier, due_ns);
        rest_locked(copier);
    }
    pthread_mutex_unlock(&copier->lock);
    if (copier->has_ring)
        ring_destroy(&copier->ring);
    return NULL;
}

static void forget_locked(struct copier *copier, struct copy *copy)
{
    list_remove(&copy->link);
    copier->count--;
    if (copy != copier->running)
        copy_free(copy);
}

/* NULL means all copies. */
static void cancel(struct copier *copier, const char *id)
{
    LOCKED(&copier->lock);

    list_for_each (struct copy, copy, &copier->copies, link) {
        if (!id || strcmp(copy->id, id) == 0)
            forget_locked(copier, copy);
    }
}

static int open_target(struct copier *copier, const struct volume_shape *target, struct copy *copy)
{
    const struct space_claim claim = {copy->account, CLAIM_RESERVATION,
                                      target->thick ? target->size_bytes : 0};
    int r = space_claim_take(&claim);

    if (r < 0)
        return r;
    r = copier->open_part(copier->pool, target, &copy->to);
    note_taken(copy, claim.bytes);
    space_claim_end(&claim);
    return r;
}

/* A copy that cannot fit would use up the space that other volumes' writes need before it failed. A
 * thick source cannot be checked in advance, because only the copy shows how much of it is data. */
static int open_stores(struct copier *copier, const struct copy_request *request, struct copy *copy)
{
    struct pool *source = request->source_pool;
    uint64_t data_bytes = 0;
    int r = source->ops->open_copy_source(source, request, &copy->from, &data_bytes);

    r = r ?: space_account_open(copier->pool->guard, request->tenant_id, &copy->account);
    if (r == 0 && !request->source.thick && !request->target.thick)
        r = space_claim_test(&(struct space_claim){copy->account, CLAIM_COPY, data_bytes});
    return r ?: open_target(copier, &request->target, copy);
}

static int enqueue(struct copier *copier, struct copy *copy)
{
    LOCKED(&copier->lock);

    if (copier->count == COPIES_MAX)
        return -EBUSY;
    copier->count++;
    list_append(&copier->copies, &copy->link);
    pthread_cond_broadcast(&copier->changed);
    return 0;
}

static int start(struct copier *copier, const struct copy_request *request)
{
    struct copy *copy = malloc(sizeof(*copy));

    if (!copy)
        return -ENOMEM;
    *copy = (struct copy){.revision = request->revision,
                          .source_pool = request->source_pool,
                          .bytes = request->source.size_bytes,
                          .needs_space = !request->target.thick,
                          .status = -EINPROGRESS};
    snprintf(copy->id, sizeof(copy->id), "%s", request->target.id);
    snprintf(copy->tenant_id, sizeof(copy->tenant_id), "%s", request->tenant_id ?: "");
    cancel(copier, copy->id);
    int r = open_stores(copier, request, copy) ?: enqueue(copier, copy);
    if (r < 0)
        copy_free(copy);
    return r;
}

/* Forgets a copy that has ended. Returns -ESRCH if there is none with that ID and revision. */
static int take_status_locked(struct copier *copier, const struct copy_request *request,
                              unsigned *percent)
{
    list_for_each (struct copy, copy, &copier->copies, link) {
        if (strcmp(copy->id, request->target.id) != 0 || copy->revision != request->revision)
            continue;
        int status = copy->status;
        *percent = MIN(copy->offset / PAGE_BYTES * 100 / (copy->bytes / PAGE_BYTES), 99);
        if (status != -EINPROGRESS)
            forget_locked(copier, copy);
        return status;
    }
    return -ESRCH;
}

static int await(struct copier *copier, const struct copy_request *request, uint64_t deadline_ms,
                 unsigned *percent)
{
    const struct timespec deadline = timespec_from_ms(deadline_ms);
    int r, late = 0;
    LOCKED(&copier->lock);

    while ((r = take_status_locked(copier, request, percent)) == -EINPROGRESS && !late)
        late = pthread_cond_clockwait(&copier->changed, &copier->lock, CLOCK_MONOTONIC, &deadline);
    return r;
}

int copier_fill_part(struct copier *copier, const struct copy_request *request,
                     uint64_t deadline_ms, unsigned *percent)
{
    int r = await(copier, request, deadline_ms, percent);

    return r != -ESRCH ? r : start(copier, request) ?: await(copier, request, deadline_ms, percent);
}

void copier_abort(struct copier *copier, const char *target_id,
                  void (*remove)(struct pool *pool, const char *id))
{
    cancel(copier, target_id);
    if (target_id)
        remove(copier->pool, target_id);
    else
        pool_for_each_copy(copier->pool, copier->pool->ops->list, remove);
}

static bool enqueue_chore(struct copier *copier, struct chore *chore)
{
    LOCKED(&copier->lock);

    if (copier->stopping || copier->chore_count == CHORES_MAX)
        return false;
    copier->chore_count++;
    list_append(&copier->chores, &chore->link);
    pthread_cond_broadcast(&copier->changed);
    return true;
}

void copier_add_chore(struct copier *copier, struct chore *chore)
{
    if (is_running_low(copier->pool) || !enqueue_chore(copier, chore))
        chore->end(chore);
}

static void release(struct copier *copier)
{
    if (copier->buffer)
        munmap(copier->buffer, SLICE_BYTES);
    free(copier);
}

int copier_new(struct pool *pool, copier_part_opener *open_part, struct copier **out)
{
    struct copier *copier = malloc(sizeof(*copier));

    if (!copier)
        return -ENOMEM;
    *copier =
        (struct copier){pool, open_part, .buffer = pages_map(SLICE_BYTES),
                        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    list_init(&copier->copies);
    list_init(&copier->chores);
    int r =
        copier->buffer ? -pthread_create(&copier->thread, NULL, copier_thread, copier) : -ENOMEM;
    if (r < 0)
        release(copier);
    else
        *out = copier;
    return r;
}

void copier_stop(struct copier *copier)
{
    if (!copier || copier->stopping)
        return;
    pthread_mutex_lock(&copier->lock);
    copier->stopping = true;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    pthread_join(copier->thread, NULL);
    cancel(copier, NULL);
}

void copier_free(struct copier *copier)
{
    copier_stop(copier);
    if (copier)
        release(copier);
}
