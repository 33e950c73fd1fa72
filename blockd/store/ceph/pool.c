/* A pool of RBD images. */
#include <stdlib.h>
#include <sys/param.h>

#include "blockd/store/ceph/internal.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    SECTOR_BYTES = 512,
    CHECK_INTERVAL_MS = 1000,
    FIRST_ANSWER_MS = 5000,
    SIZES_PER_PAGE = 250,
};

static int grow_volume(struct ceph_ownership *ownership, const struct volume_shape *volume)
{
    int r = ceph_ownership_open_image(ownership)
                ?: ceph_image_grow(ownership->image, volume->size_bytes);

    if (r == 0)
        ceph_volumes_note_growth(ownership->pool, volume);
    return r;
}

static int create_volume(struct pool *base, const struct volume_shape *volume)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *ownership = NULL;
    struct ceph_pool *pool = ceph_pool_of(base);
    int r = volume->thick ? -EOPNOTSUPP : ceph_ownership_acquire(pool, volume->id, 0, &ownership);

    if (r < 0)
        return r;
    const struct ceph_name name = ceph_name_of(pool, volume->id, "");
    r = ceph_image_find(ownership->connection, name.text, NULL);
    if (r != -ENOENT)
        return r ?: grow_volume(ownership, volume);
    /* A crash can leave a half-created image, which cannot be opened but occupies its name. */
    return ceph_image_free_name(ownership->connection, name.text)
               ?: ceph_image_create(ownership->connection, name.text, volume->size_bytes);
}

static int find_volume(struct pool *base, const char *id, uint64_t *size_bytes)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;

    return ceph_connection_get(ceph_pool_of(base), &connection)
               ?: ceph_image_find(connection, id, size_bytes);
}

static int destroy_volume(struct pool *base, const char *id)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *ownership = NULL;
    struct ceph_pool *pool = ceph_pool_of(base);
    const struct ceph_name name = ceph_name_of(pool, id, "");
    int r = ceph_ownership_acquire(pool, id, 0, &ownership);

    /* A full pool has no room to create the ownership record of an ID that it has never held. */
    if (r == -ENOSPC || r == -EDQUOT)
        return find_volume(base, name.text, NULL) == -ENOENT ? 0 : r;
    r = r ?: ceph_image_remove(ownership->connection, name.text);
    if (r == 0)
        ownership->removes_record = true;
    return r;
}

static int rename_volume(struct pool *base, const char *from_id, const char *to_id)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *to = NULL;

    return ceph_ownership_acquire(ceph_pool_of(base), to_id, 0, &to)
               ?: ceph_image_replace(to->connection, from_id, to_id);
}

static int take_over(struct pool *base, const char *id, uint64_t term)
{
    AUTO(ceph_ownership_release) struct ceph_ownership *ownership = NULL;

    return ceph_ownership_acquire(ceph_pool_of(base), id, term, &ownership);
}

static int list_volumes(struct pool *pool, const char *after_id, struct pool_entry *entries,
                        size_t capacity)
{
    int count = ceph_list_names(pool, after_id, entries, MIN(capacity, SIZES_PER_PAGE));

    for (int i = 0; i < count; i++) {
        int r = entries[i].has_data ? find_volume(pool, entries[i].id, &entries[i].size_bytes) : 0;

        if (r < 0 && r != -ENOENT)
            return r;
        entries[i].has_data &= r == 0;
    }
    return count;
}

static int read_space(struct pool *base, struct pool_space *space)
{
    struct ceph_pool *pool = ceph_pool_of(base);
    CEPH_LOCKED(pool);

    if (!ceph_answers_locked(pool))
        return -ENOLINK;
    *space = pool->space;
    return 0;
}

/* Returns false once it is time to stop. */
static bool await_next_check(struct ceph_pool *pool)
{
    const struct timespec deadline = timespec_from_ms(monotonic_ms() + CHECK_INTERVAL_MS);
    CEPH_LOCKED(pool);

    while (!pool->is_closing &&
           !pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &deadline))
        continue;
    return !pool->is_closing;
}

static void *run_health_thread(void *argument)
{
    struct ceph_pool *pool = argument;
    struct error error;
    int last = 0;

    pthread_setname_np(pthread_self(), "berth-ceph");
    do {
        int r = ceph_check_health(pool, &error);

        if (r == CEPH_BLOCKLISTED)
            r = ceph_check_health(pool, &error);
        if (r < 0 && r != last)
            log_error("pool %s: %s", pool->pool.name, error.text);
        if (r == 0)
            ceph_volumes_reopen(pool);
        last = r;
    } while (await_next_check(pool));
    return NULL;
}

static void close_pool(struct pool *base)
{
    struct ceph_pool *pool = ceph_pool_of(base);

    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    if (pool->has_health_thread)
        pthread_join(pool->health_thread, NULL);
    ceph_volumes_free_all(pool);
    ceph_cancel_flattenings(base, NULL);
    extent_thread_free(pool->extent_thread);
    ceph_connection_put(&pool->connection);
    free(pool);
}

static const struct pool_ops ceph_pool_ops = {
    .create = create_volume,
    .destroy = destroy_volume,
    .prepare_copy = ceph_prepare_copy,
    .commit_copy = ceph_commit_copy,
    .abort_copies = ceph_abort_copies,
    .pause_copies = ceph_cancel_flattenings,
    .rename = rename_volume,
    .take_over = take_over,
    .find = find_volume,
    .list = list_volumes,
    .weigh = ceph_weigh,
    .open = ceph_volume_open,
    .space = read_space,
    .close = close_pool,
};

static bool await_answer(struct ceph_pool *pool)
{
    const struct timespec deadline = timespec_from_ms(monotonic_ms() + FIRST_ANSWER_MS);
    CEPH_LOCKED(pool);

    while (!ceph_answers_locked(pool) &&
           !pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &deadline))
        continue;
    return ceph_answers_locked(pool);
}

/* A wrong setting is an error. A Ceph that is down is not, because it must not keep other pools
 * from serving. */
static int start(struct ceph_pool *pool, struct error *error)
{
    int r = ceph_library_load(error) ?: ceph_connect(pool, error);

    if (r < 0 && r != -ETIMEDOUT)
        return r;
    r = extent_thread_new(&pool->extent_thread)
            ?: -pthread_create(&pool->health_thread, NULL, run_health_thread, pool);
    pool->has_health_thread = r == 0;
    if (r == 0 && !await_answer(pool))
        log_warning("pool %s waits for Ceph, which does not answer", pool->pool.name);
    return r < 0 ? error_set(error, r, "cannot start its threads: %s", strerror(-r)) : 0;
}

int ceph_pool_open(const struct pool_config *config, const struct pool_context *context,
                   struct pool **base, struct error *error)
{
    struct ceph_pool *pool = malloc(sizeof(*pool));

    if (!pool)
        return error_set(error, -ENOMEM, "out of memory");
    *pool = (struct ceph_pool){
        .pool = {config->type, &ceph_pool_ops, config->name, .block_bytes = SECTOR_BYTES,
                 .has_reflinks = true,
                 /* An object map holds at most this many objects. */
                 .max_volume_bytes = 256000000 * CEPH_OBJECT_BYTES,
                 .allocation_bytes = CEPH_OBJECT_BYTES, .scheduler = context->scheduler},
        .config = config,
        .node_id = context->node_id,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    list_init(&pool->ownerships);
    list_init(&pool->volumes);
    list_init(&pool->flattenings);
    int r = start(pool, error);
    if (r < 0) {
        close_pool(&pool->pool);
        return error_set(error, r, "pool %s: %s", config->name, error->text);
    }
    *base = &pool->pool;
    return 0;
}
