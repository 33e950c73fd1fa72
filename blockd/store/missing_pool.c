#include "blockd/store/missing_pool.h"

#include "common/macros.h"

enum {
    SECTOR_BYTES = 512
};

static int refuse_create(UNUSED struct pool *pool, UNUSED const struct volume_shape *volume)
{
    return POOL_MISSING;
}

static int refuse_id(UNUSED struct pool *pool, UNUSED const char *id)
{
    return POOL_MISSING;
}

// NOLINTBEGIN(readability-non-const-parameter): the types are those of struct pool_ops
static int refuse_copy(UNUSED struct pool *pool, UNUSED const struct copy_request *request,
                       UNUSED uint64_t deadline_ms, UNUSED unsigned *percent)
{
    return POOL_MISSING;
}

static int refuse_find(UNUSED struct pool *pool, UNUSED const char *id, UNUSED uint64_t *size_bytes)
{
    return POOL_MISSING;
}

static int refuse_copy_source(UNUSED struct pool *pool, UNUSED const struct copy_request *request,
                              UNUSED struct store **store, UNUSED uint64_t *data_bytes)
{
    return POOL_MISSING;
}
// NOLINTEND(readability-non-const-parameter)

static int refuse_group(UNUSED struct pool *pool, UNUSED const struct copy_request *requests,
                        UNUSED size_t count)
{
    return POOL_MISSING;
}

static int refuse_changes(UNUSED struct pool *pool, UNUSED const char *id,
                          UNUSED const char *since_id, UNUSED uint64_t offset,
                          UNUSED struct pool_range *ranges, UNUSED size_t capacity)
{
    return POOL_MISSING;
}

static int refuse_usage(UNUSED struct pool *pool, UNUSED const char *id,
                        UNUSED struct pool_usage *usage)
{
    return POOL_MISSING;
}

static void leave_copies(UNUSED struct pool *pool, UNUSED const char *id)
{
}

static int refuse_rename(UNUSED struct pool *pool, UNUSED const char *from_id,
                         UNUSED const char *to_id)
{
    return POOL_MISSING;
}

static int refuse_take_over(UNUSED struct pool *pool, UNUSED const char *id, UNUSED uint64_t term)
{
    return POOL_MISSING;
}

static int refuse_list(UNUSED struct pool *pool, UNUSED const char *after_id,
                       UNUSED struct pool_entry *entries, UNUSED size_t capacity)
{
    return POOL_MISSING;
}

static int refuse_open(UNUSED struct pool *pool, UNUSED const struct volume_shape *volume,
                       UNUSED uint32_t block_bytes, UNUSED struct store **store)
{
    return POOL_MISSING;
}

static int refuse_space(UNUSED struct pool *pool, UNUSED struct pool_space *space)
{
    return POOL_MISSING;
}

static const struct pool_ops refusals = {
    .create = refuse_create,
    .destroy = refuse_id,
    .prepare_copy = refuse_copy,
    .open_copy_source = refuse_copy_source,
    .prepare_group = refuse_group,
    .commit_copy = refuse_id,
    .abort_copies = leave_copies,
    .rename = refuse_rename,
    .take_over = refuse_take_over,
    .pause_copies = leave_copies,
    .find = refuse_find,
    .list = refuse_list,
    .find_changes = refuse_changes,
    .count_usage = refuse_usage,
    .open = refuse_open,
    .space = refuse_space,
};

/* A pool that is not configured may be a shared one. Counting it as shared makes every attempt to
 * take over its volumes fail, instead of seeming to succeed. */
static const struct pool_type unknown_type = {.is_shared = true};

struct pool missing_pool(const char *name, const struct pool_config *config)
{
    return (struct pool){config ? config->type : &unknown_type, &refusals, name,
                         .write_back = config && config->write_back, .block_bytes = SECTOR_BYTES};
}
