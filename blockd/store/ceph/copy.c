/* Snapshots, clones and rollbacks, all made as RBD clones. The target's image has three stages:
 * - ID.part while it is being cloned and grown;
 * - ID.cut once it has the source's point-in-time contents and its final size;
 * - ID.next once it is ready to be committed.
 *
 * Before the last stage, a volume at the end of a long chain of clones is flattened, because each
 * ancestor slows its reads. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "common/clock.h"

enum {
    DEPTH_MAX = 8,
    FLATTENINGS_MAX = 16,
    FLATTENINGS_OF_A_TENANT = 4,
};

struct flattening {
    struct ceph_ownership *ownership;
    char id[ID_SIZE], tenant_id[ID_SIZE];
    uint64_t revision;
    rbd_image_t image;
    pthread_t thread;
    atomic_uint percent;
    atomic_bool is_cancelled;

    /* Under the pool's lock. */
    struct list member;
    int result; /* -EINPROGRESS until it has ended */
};

static struct ceph_name name_of(const struct ceph_ownership *ownership, const char *suffix)
{
    return ceph_name_of(ownership->pool, ownership->id, suffix);
}

static int note_progress(uint64_t done, uint64_t total, void *context)
{
    struct flattening *flattening = context;

    flattening->percent = total ? 99 * done / total : 0;
    return flattening->is_cancelled ? -ECANCELED : 0;
}

static int check_cancelled(UNUSED uint64_t done, UNUSED uint64_t total, void *flattening)
{
    return ((struct flattening *)flattening)->is_cancelled ? -ECANCELED : 0;
}

/* librbd adds each object to the object map before it copies it, and skips objects that are already
 * in the map. After an interrupted attempt, those objects would turn into zeros. So the map is
 * recreated first: a new map counts as invalid, and causes no skipping, until it has been
 * rebuilt. */
static int copy_from_ancestors(struct flattening *flattening)
{
    rbd_image_t image = flattening->image;
    uint64_t features = 0;
    int r = ceph.rbd_get_features(image, &features);

    if (r == 0 && features & CEPH_OBJECT_MAP_FEATURES)
        r = ceph.rbd_update_features(image, features & CEPH_OBJECT_MAP_FEATURES, false);
    r = r ?: ceph.rbd_update_features(image, CEPH_OBJECT_MAP_FEATURES, true);
    r = r ?: ceph.rbd_flatten_with_progress(image, note_progress, flattening);
    return r ?: ceph.rbd_rebuild_object_map(image, check_cancelled, flattening);
}

static void *flatten(void *argument)
{
    struct flattening *flattening = argument;
    struct ceph_pool *pool = flattening->ownership->pool;
    int r = copy_from_ancestors(flattening);

    ceph_image_close(&flattening->image);
    ceph_ownership_release(&flattening->ownership);
    CEPH_LOCKED(pool);
    flattening->result = r;
    pthread_cond_broadcast(&pool->changed);
    return NULL;
}

static struct flattening *find_flattening_locked(struct ceph_pool *pool, const char *id)
{
    list_for_each (struct flattening, each, &pool->flattenings, member) {
        if (!id || strcmp(each->id, id) == 0)
            return each;
    }
    return NULL;
}

/* Starts the thread. On success, the pool owns the flattening, with its image and its ownership. */
static int launch(struct ceph_pool *pool, struct flattening *flattening)
{
    CEPH_LOCKED(pool);
    size_t count = 0, of_tenant = 0;

    list_for_each (struct flattening, each, &pool->flattenings, member) {
        count += each->result == -EINPROGRESS;
        of_tenant +=
            each->result == -EINPROGRESS && !strcmp(each->tenant_id, flattening->tenant_id);
    }
    int r = count < FLATTENINGS_MAX && of_tenant < FLATTENINGS_OF_A_TENANT
                ? -pthread_create(&flattening->thread, NULL, flatten, flattening)
                : -EBUSY;
    if (r == 0)
        list_append(&pool->flattenings, &flattening->member);
    return r;
}

/* Returns 1 if a flattening has started, which then takes over `*ownership`. */
static int flatten_if_deep(struct ceph_ownership **ownership, const struct copy_request *request)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    struct ceph_connection *connection = (*ownership)->connection;
    int r = ceph.rbd_open(connection->io, name_of(*ownership, COPY_CUT).text, &image, NULL)
                ?: ceph_image_depth(connection, image, DEPTH_MAX + 1);

    if (r <= DEPTH_MAX)
        return r < 0 ? r : 0;
    struct flattening *flattening = malloc(sizeof(*flattening));
    if (!flattening)
        return -ENOMEM;
    *flattening = (struct flattening){*ownership, .revision = request->revision, .image = image,
                                      .result = -EINPROGRESS};
    memcpy(flattening->id, (*ownership)->id, ID_SIZE);
    snprintf(flattening->tenant_id, ID_SIZE, "%s", request->tenant_id ?: "");
    r = launch((*ownership)->pool, flattening);
    if (r < 0) {
        free(flattening);
        return r;
    }
    *ownership = image = NULL;
    return 1;
}

/* Returns the flattening's result, or -ESRCH if there is no flattening for this request. */
static int await_flattening(struct ceph_pool *pool, const struct copy_request *request,
                            uint64_t deadline_ms, unsigned *percent)
{
    const struct timespec deadline = timespec_from_ms(deadline_ms);
    CEPH_LOCKED(pool);
    struct flattening *flattening;
    int late = 0;

    while ((flattening = find_flattening_locked(pool, request->target.id)) &&
           flattening->result == -EINPROGRESS && !late)
        late = pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &deadline);
    if (!flattening || flattening->revision != request->revision)
        return -ESRCH;
    *percent = flattening->percent;
    return flattening->result;
}

static struct flattening *take_flattening(struct ceph_pool *pool, const char *id)
{
    CEPH_LOCKED(pool);
    struct flattening *flattening = find_flattening_locked(pool, id);

    if (flattening)
        list_remove(&flattening->member);
    return flattening;
}

void ceph_cancel_flattenings(struct pool *pool, const char *target_id)
{
    for (struct flattening *flattening;
         (flattening = take_flattening(ceph_pool_of(pool), target_id));) {
        flattening->is_cancelled = true;
        pthread_join(flattening->thread, NULL);
        free(flattening);
    }
}

/* The clone starts with its source's size. If that is too small, the source has lost data, and
 * growing the clone would hide the loss. */
static int grow_part(struct ceph_ownership *target, const struct copy_request *request)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    uint64_t size_bytes = 0;
    int r = ceph.rbd_open(target->connection->io, name_of(target, COPY_PART).text, &image, NULL)
                ?: ceph.rbd_get_size(image, &size_bytes);

    if (r == 0 && size_bytes < request->source.size_bytes)
        return -ENODATA;
    return r ?: ceph_image_grow(image, request->target.size_bytes);
}

/* If the source may change, an ID.cut from before a restart is kept, because its point in time may
 * already have been promised to the user. */
static int clone_source(struct ceph_ownership *target, const struct copy_request *request)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *source = NULL;
    const struct ceph_name part = name_of(target, COPY_PART), whole = name_of(target, COPY_CUT);
    struct ceph_connection *connection = target->connection;
    int r = request->source_may_change ? ceph_image_find(connection, whole.text, NULL) : -ENOENT;

    if (r != -ENOENT)
        return r;
    r = ceph_image_remove(connection, part.text);
    r = r ?: ceph_ownership_acquire(target->pool, request->source.id, 0, &source);
    r = r ?: ceph_ownership_open_image(source);
    r = r ?: ceph_image_clone(connection, source->image, name_of(source, "").text, part.text);
    ceph_ownership_release(&source);
    r = r ?: grow_part(target, request);
    return r ?: ceph_image_replace(connection, part.text, whole.text);
}

/* Returns 1 if the target is being flattened. */
static int begin(struct ceph_pool *pool, const struct copy_request *request)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *target = NULL;

    ceph_cancel_flattenings(&pool->pool, request->target.id);
    int r = ceph_ownership_acquire(pool, request->target.id, 0, &target)
                ?: clone_source(target, request);
    return r < 0 || !id_is_valid(request->target.id, "vol") ? r : flatten_if_deep(&target, request);
}

static int rename_stage(struct ceph_pool *pool, const char *id, const char *from, const char *to)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *ownership = NULL;

    return ceph_ownership_acquire(pool, id, 0, &ownership)
               ?: ceph_image_replace(ownership->connection, name_of(ownership, from).text,
                                     name_of(ownership, to).text);
}

/* A request whose source may change always creates a new image. If that image is complete, an
 * earlier attempt made it, at a point in time that may already have been promised to the user. */
static int is_done(struct ceph_pool *pool, const struct copy_request *request)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;
    int r = request->source_may_change ? ceph_connection_get(pool, &connection) : -ENOENT;

    r = r
            ?: ceph_image_find(connection, ceph_name_of(pool, request->target.id, COPY_NEXT).text,
                               NULL);
    if (r == -ENOENT && connection)
        r = ceph_image_find(connection, request->target.id, NULL);
    return r == -ENOENT ? 0 : r ?: 1;
}

int ceph_prepare_copy(struct pool *base, const struct copy_request *request, uint64_t deadline_ms,
                      unsigned *percent)
{
    struct ceph_pool *pool = ceph_pool_of(base);
    int r = is_done(pool, request);

    if (r != 0)
        return r < 0 ? r : 0;
    r = await_flattening(pool, request, deadline_ms, percent);
    if (r == -ESRCH && (r = begin(pool, request)) > 0)
        r = await_flattening(pool, request, deadline_ms, percent);
    if (r == -EINPROGRESS)
        return r;
    ceph_cancel_flattenings(&pool->pool, request->target.id);
    return r ?: rename_stage(pool, request->target.id, COPY_CUT, COPY_NEXT);
}

int ceph_commit_copy(struct pool *pool, const char *target_id)
{
    return rename_stage(ceph_pool_of(pool), target_id, COPY_NEXT, "");
}

/* Other nodes' copies are left alone, because acquiring their ownership fails. */
static void remove_uncommitted(struct pool *base, const char *id)
{
    struct ceph_pool *pool = ceph_pool_of(base);
    AUTO(ceph_ownership_release) struct ceph_ownership *ownership = NULL;
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;

    for (const char *const *suffix = LIST(COPY_PART, COPY_CUT, COPY_NEXT);
         *suffix && (connection || ceph_connection_get(pool, &connection) == 0); suffix++) {
        const struct ceph_name name = ceph_name_of(pool, id, *suffix);

        if (ceph_image_find(connection, name.text, NULL) == 0 &&
            (ownership || ceph_ownership_acquire(pool, id, 0, &ownership) == 0))
            ceph_image_remove(ownership->connection, name.text);
    }
}

void ceph_abort_copies(struct pool *pool, const char *target_id)
{
    ceph_cancel_flattenings(pool, target_id);
    if (target_id)
        remove_uncommitted(pool, target_id);
    else
        pool_for_each_copy(pool, ceph_list_names, remove_uncommitted);
}
