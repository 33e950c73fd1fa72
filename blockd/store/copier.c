#include "blockd/store/copier.h"

#include <string.h>
#include <sys/mman.h>

#include "blockd/store/copy.h"
#include "blockd/store/entries.h"
#include "common/clock.h"
#include "common/list.h"
#include "common/lock.h"
#include "common/os/pages.h"

enum {
    COPIES_MAX = 256,
    CHORES_MAX = 64,
};

struct copier {
    struct copy_tools tools;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list copies; /* in round-robin order */
    struct list chores;
    unsigned count, chore_count;
    struct copy *running; /* if it is cancelled meanwhile, the thread frees it */
    bool stopping;
};

static bool has_tenant(struct list *link, const void *tenant_id)
{
    return strcmp(CONTAINER_OF(link, struct copy, link)->tenant_id, tenant_id) == 0;
}

/* The copy goes to the end of the list, behind its tenant's other copies. */
static void send_to_back_locked(struct copier *copier, struct copy *chosen)
{
    list_remove(&chosen->link);
    list_move_to_end(&copier->copies, has_tenant, chosen->tenant_id);
    list_append(&copier->copies, &chosen->link);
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

static void take_turn(struct copier *copier, struct copy *copy)
{
    uint64_t offset = copy->offset;

    copier->running = copy;
    pthread_mutex_unlock(&copier->lock);
    int status = copy_advance(&copier->tools, copy, &offset);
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

    return pool->ops->space(pool, &space) < 0 || pool_is_low(space.free_bytes, space.total_bytes);
}

/* Returns whether there is more to do. */
static bool advance_chore(struct copier *copier, struct chore *chore, bool is_stopping)
{
    int64_t began_ns = monotonic_ns();

    if (is_stopping || is_running_low(copier->tools.pool) || !chore->step(chore)) {
        chore->end(chore);
        return false;
    }
    copier->tools.rests_until_ns = end_of_rest(copier->tools.pool, QOS_WRITE, 0, began_ns);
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
    while (!copier->stopping && (int64_t)monotonic_ns() < copier->tools.rests_until_ns)
        await_change_locked(copier, copier->tools.rests_until_ns);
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
    if (copier->tools.has_ring)
        ring_destroy(&copier->tools.ring);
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
    struct copy *copy = NULL;

    cancel(copier, request->target.id);
    int r = copy_new(&copier->tools, request, &copy) ?: enqueue(copier, copy);
    if (r < 0 && copy)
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
        remove(copier->tools.pool, target_id);
    else
        pool_for_each_copy(copier->tools.pool, copier->tools.pool->ops->list, remove);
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
    if (is_running_low(copier->tools.pool) || !enqueue_chore(copier, chore))
        chore->end(chore);
}

static void release(struct copier *copier)
{
    if (copier->tools.buffer)
        munmap(copier->tools.buffer, COPY_SLICE_BYTES);
    free(copier);
}

int copier_new(struct pool *pool, copier_part_opener *open_part, struct copier **out)
{
    struct copier *copier = malloc(sizeof(*copier));

    if (!copier)
        return -ENOMEM;
    *copier = (struct copier){{pool, open_part, .buffer = pages_map(COPY_SLICE_BYTES)},
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    list_init(&copier->copies);
    list_init(&copier->chores);
    int r = copier->tools.buffer ? -pthread_create(&copier->thread, NULL, copier_thread, copier)
                                 : -ENOMEM;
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
