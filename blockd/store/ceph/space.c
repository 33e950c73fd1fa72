/* How much more data a pool can take, according to Ceph's monitors, and what its images hold. */
#include <jansson.h>
#include <string.h>
#include <sys/param.h>

#include "blockd/store/ceph/internal.h"

/* The monitors get their figures from a Ceph manager. Until they have any, no size is ruled out. */
#define UNKNOWN_BYTES (1024 * TIB)

/* `pool` is NULL for a command that takes no pool. */
static int ask_monitors(struct ceph_connection *connection, const char *prefix, const char *pool,
                        json_t **answer)
{
    json_auto_t *command_json =
        json_pack("{ss ss ss* ss*}", "prefix", prefix, "format", "json", "pool", pool, "detail",
                  strcmp(prefix, "osd pool ls") ? NULL : "detail");
    AUTO(free_text) char *command = json_dumps(command_json, 0);
    size_t length = 0;
    char *text = NULL;
    int r = command ? ceph.rados_mon_command(connection->cluster, (const char *[]){command}, 1, "",
                                             0, &text, &length, NULL, NULL)
                    : -ENOMEM;

    *answer = r < 0 ? NULL : json_loadb(text, length, 0, NULL);
    ceph.rados_buffer_free(text);
    return r < 0 || *answer ? r : -EPROTO;
}

static const json_t *find_pool(const json_t *pools, const char *key, const char *name)
{
    const json_t *each;
    size_t index;

    json_array_foreach (pools, index, each) {
        if (strcmp(json_string_value(json_object_get(each, key)) ?: "", name) == 0)
            return each;
    }
    return NULL;
}

static uint64_t count_of(const json_t *object, const char *key)
{
    return MAX(json_integer_value(json_object_get(object, key)), 0);
}

static enum ceph_fullness fullness_of(const json_t *details)
{
    enum {
        FLAG_FULL = 1 << 1,
        FLAG_FULL_QUOTA = 1 << 10
    };
    uint64_t flags = count_of(details, "flags");

    if (!(flags & FLAG_FULL))
        return CEPH_HAS_ROOM;
    return flags & FLAG_FULL_QUOTA ? CEPH_OVER_QUOTA : CEPH_DISKS_FULL;
}

/* A quota also counts the holes within objects, so it uses different figures from `ceph df`. */
static void apply_quotas(const json_t *details, const json_t *usage, struct pool_space *space)
{
    uint64_t max_bytes = count_of(details, "quota_max_bytes"),
             max_objects = MIN(count_of(details, "quota_max_objects"), UINT32_MAX * KIB),
             bytes = count_of(usage, "current_num_bytes"),
             objects = count_of(usage, "current_num_objects");

    if (max_bytes)
        space->free_bytes = MIN(space->free_bytes, max_bytes - MIN(bytes, max_bytes));
    if (max_objects)
        space->free_bytes =
            MIN(space->free_bytes, (max_objects - MIN(objects, max_objects)) * CEPH_OBJECT_BYTES);
    space->total_bytes = MIN(bytes + space->free_bytes, max_bytes ?: UINT64_MAX);
}

/* Returns 1 if the disks are full. The pool's flags do not show that while it is also over its
 * quota. */
static int measure(struct ceph_connection *connection, const char *name, const json_t *details,
                   struct pool_space *space)
{
    json_auto_t *report = NULL, *usage = NULL;
    bool has_quota = count_of(details, "quota_max_bytes") || count_of(details, "quota_max_objects");
    int r = ask_monitors(connection, "df", NULL, &report);
    const json_t *figures =
        json_object_get(find_pool(json_object_get(report, "pools"), "name", name), "stats");
    uint64_t stored = count_of(figures, "stored"), available = count_of(figures, "max_avail");

    if (r == 0 && has_quota && figures)
        r = ask_monitors(connection, "osd pool get-quota", name, &usage);
    if (r < 0)
        return r;
    if (stored + available > 0) {
        space->total_bytes = stored + available;
        space->free_bytes = available;
    } else {
        space->total_bytes = space->free_bytes = UNKNOWN_BYTES;
    }
    if (has_quota)
        apply_quotas(details, usage, space);
    return stored && !available;
}

/* Writes are allowed again only once this client has the OSD map that says so, and so would find
 * room on every OSD; see lacks_space() in io.c. */
static void set_fullness(struct ceph_pool *pool, struct ceph_connection *connection,
                         enum ceph_fullness now)
{
    if (now != CEPH_HAS_ROOM || pool->fullness == CEPH_HAS_ROOM ||
        ceph.rados_wait_for_latest_osdmap(connection->cluster) == 0)
        pool->fullness = now;
}

void ceph_space_read(struct ceph_pool *pool, struct ceph_connection *connection,
                     const char *data_pool, struct pool_space *space)
{
    json_auto_t *pools = NULL;

    if (!space->total_bytes)
        space->total_bytes = space->free_bytes = UNKNOWN_BYTES;
    if (ask_monitors(connection, "osd pool ls", NULL, &pools) < 0)
        return;
    const json_t *details = find_pool(pools, "pool_name", data_pool);
    bool has_no_room = details && measure(connection, data_pool, details, space) > 0;
    enum ceph_fullness fullness = fullness_of(details);

    set_fullness(pool, connection,
                 fullness == CEPH_OVER_QUOTA && has_no_room ? CEPH_DISKS_FULL : fullness);
    if (pool->fullness != CEPH_HAS_ROOM ||
        fullness_of(find_pool(pools, "pool_name", pool->config->location)) != CEPH_HAS_ROOM)
        space->free_bytes = 0;
}

static int add_object(UNUSED uint64_t offset, size_t bytes, int exists, void *sum)
{
    *(uint64_t *)sum += exists ? bytes : 0;
    return 0;
}

/* Counts whole objects, which the object map answers by itself. RBD cannot tell what a hidden
 * snapshot holds alone, so what a clone shares with its parent counts for both. */
int ceph_weigh(struct pool *pool, const char *id, UNUSED struct pool_scales *scales,
               uint64_t *bytes)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    uint64_t size_bytes = 0;
    int r = ceph_connection_get(ceph_pool_of(pool), &connection)
                ?: ceph.rbd_open_read_only(connection->io, id, &image, NULL);

    *bytes = 0;
    r = r ?: ceph.rbd_get_size(image, &size_bytes);
    return r ?: ceph.rbd_diff_iterate2(image, NULL, 0, size_bytes, true, true, add_object, bytes);
}
