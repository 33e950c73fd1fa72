/* Snapshots, clones and rollbacks. Within the pool, the target shares its source's data, and is
 * ID.next at once. A target that takes more than one step is built as ID.part, and then renamed.
 * While a volume is copied to another pool, ID.cut preserves its point in time, even across a
 * restart. */
#include <assert.h>

#include "blockd/store/copier.h"
#include "blockd/store/disk/pool.h"
#include "blockd/store/guard/guard.h"

static_assert(sizeof(struct staged_name) <= DISK_NAME_SIZE, "a copy's name fits");
static_assert((int)POOL_GROUP_MAX <= (int)DISK_GROUP_MAX, "a group is one share");

/* It looks first, because even a deletion of nothing waits for the disk. */
static void remove_stage(struct pool *pool, const char *id, const char *suffix)
{
    const struct staged_name name = staged_name(id, suffix);

    if (disk_find(pool_disk(pool), name.text, &(struct disk_object){0}) == 0)
        disk_delete(pool_disk(pool), name.text);
}

static int finish_part(struct pool *pool, const char *id)
{
    return disk_rename(pool_disk(pool), staged_name(id, COPY_PART).text,
                       staged_name(id, COPY_NEXT).text);
}

int disk_pool_open_part(struct pool *pool, const struct volume_shape *target, struct store **store)
{
    const struct staged_name part = staged_name(target->id, COPY_PART);
    struct disk *disk = pool_disk(pool);

    return disk_delete(disk, part.text)
               ?: disk_create(disk, part.text, target->size_bytes, target->thick)
                      ?: disk_open_store(disk, part.text, store);
}

/* A thick source needs a reserve for the data that it has had to itself. */
static uint64_t bytes_to_reserve(struct pool *pool, const struct disk_share *share)
{
    struct disk_object source = {0};
    struct disk_usage usage = {0};

    if (disk_find(pool_disk(pool), share->source, &source) == 0 && source.thick)
        disk_measure(pool_disk(pool), share->source, &usage);
    return usage.exclusive_bytes + (share->thick ? share->size_bytes : 0);
}

static int share_for(struct pool *pool, const char *tenant_id, const struct disk_share *shares,
                     size_t count)
{
    AUTO(space_account_close) struct space_account *account = NULL;
    int r = space_account_open(pool->guard, tenant_id, &account);
    struct space_claim claim = {account, .kind = CLAIM_RESERVATION};

    for (size_t i = 0; i < count; i++)
        claim.bytes += bytes_to_reserve(pool, &shares[i]);
    r = r ?: space_claim_take(&claim);
    if (r < 0)
        return r;
    r = disk_share(pool_disk(pool), shares, count);
    space_claim_end(&claim);
    return r;
}

static int cut(struct pool *pool, const struct copy_request *request, const char *name)
{
    const struct volume_shape *source = &request->source;
    struct disk_object found;
    int r = disk_find(pool_disk(pool), name, &found);

    if (r != -ENOENT)
        return r;
    r = disk_pool_find_whole(pool, source->id, source->size_bytes, &found);
    return r
               ?: share_for(pool, request->tenant_id,
                            &(struct disk_share){source->id, name, .size_bytes = found.size_bytes},
                            1);
}

int disk_pool_open_copy_source(struct pool *pool, const struct copy_request *request,
                               struct store **store, uint64_t *data_bytes)
{
    const struct staged_name cut_name = staged_name(request->target.id, COPY_CUT);
    struct volume_shape fixed = request->source;
    struct disk_usage usage;
    int r = 0;

    if (request->source_may_change) {
        fixed.id = cut_name.text;
        r = cut(pool, request, fixed.id);
    }
    r = r ?: disk_measure(pool_disk(pool), fixed.id, &usage);
    if (r != 0)
        return r;
    *data_bytes = usage.data_bytes;
    return pool->ops->open(pool, &fixed, pool->block_bytes, store);
}

/* A source may have grown since the copy was ordered. Its share then has to be shortened. */
static int plan_share(struct pool *pool, const struct copy_request *request,
                      struct staged_name *name, struct disk_share *share)
{
    const struct volume_shape *target = &request->target;
    struct disk_object source;
    int r = disk_pool_find_whole(pool, request->source.id, request->source.size_bytes, &source);

    if (r != 0)
        return r;
    *name = staged_name(target->id, source.size_bytes > target->size_bytes ? COPY_PART : COPY_NEXT);
    *share = (struct disk_share){request->source.id, name->text,
                                 MAX(source.size_bytes, target->size_bytes), target->thick};
    return 0;
}

static int shorten(struct pool *pool, const struct disk_share *share,
                   const struct volume_shape *target)
{
    if (share->size_bytes == target->size_bytes)
        return 0;
    return disk_truncate(pool_disk(pool), share->target, target->size_bytes)
               ?: finish_part(pool, target->id);
}

int disk_pool_prepare_group(struct pool *pool, const struct copy_request *requests, size_t count)
{
    struct staged_name names[POOL_GROUP_MAX];
    struct disk_share shares[POOL_GROUP_MAX];
    int r = count && count <= POOL_GROUP_MAX ? 0 : -EINVAL;

    for (size_t i = 0; r == 0 && i < count; i++)
        r = requests[i].source_pool == pool ? plan_share(pool, &requests[i], &names[i], &shares[i])
                                            : -EXDEV;
    r = r ?: share_for(pool, requests->tenant_id, shares, count);
    if (r != 0)
        return r;
    for (size_t i = 0; r == 0 && i < count; i++)
        r = shorten(pool, &shares[i], &requests[i].target);
    for (size_t i = 0; r < 0 && i < count; i++)
        disk_pool_abort_copies(pool, requests[i].target.id);
    return r;
}

int disk_pool_prepare_copy(struct pool *pool, const struct copy_request *request,
                           uint64_t deadline_ms, unsigned *percent)
{
    const char *id = request->target.id;

    if (request->source_pool == pool)
        return disk_pool_result(pool, disk_pool_prepare_group(pool, request, 1));
    int r = copier_fill_part(pool->copier, request, deadline_ms, percent) ?: finish_part(pool, id);
    if (r < 0 && r != -EINPROGRESS)
        remove_stage(pool, id, COPY_PART);
    return disk_pool_result(pool, r);
}

int disk_pool_commit_copy(struct pool *pool, const char *target_id)
{
    return pool->ops->rename(pool, staged_name(target_id, COPY_NEXT).text, target_id);
}

static void remove_uncommitted(struct pool *pool, const char *id)
{
    for (const char *const *suffix = LIST(COPY_PART, COPY_NEXT, COPY_CUT); *suffix; suffix++)
        remove_stage(pool, id, *suffix);
}

void disk_pool_abort_copies(struct pool *pool, const char *target_id)
{
    copier_abort(pool->copier, target_id, remove_uncommitted);
}
