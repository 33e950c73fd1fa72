/* Opens a disk pool. It never formats one, because the path may be a mistake. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "blockd/store/backing.h"
#include "blockd/store/copier.h"
#include "blockd/store/disk/pool.h"
#include "blockd/store/disk/type.h"
#include "common/log.h"

enum {
    LOGGED_FINDINGS_MAX = 16,
    NODES_FOR_A_WRITE = 5, /* one at each level of a map */
};

/* They are logged only once the open has succeeded, because the node repeats an open that fails. */
struct findings {
    struct error first[LOGGED_FINDINGS_MAX];
    size_t count;
};

static void note_finding(const char *finding, void *context)
{
    struct findings *findings = context;

    if (findings->count < LOGGED_FINDINGS_MAX)
        error_format(&findings->first[findings->count], "%s", finding);
    findings->count++;
}

static void log_findings(const char *name, const struct findings *findings)
{
    for (size_t i = 0; i < MIN(findings->count, LOGGED_FINDINGS_MAX); i++)
        log_warning("pool %s: %s", name, findings->first[i].text);
    if (findings->count > LOGGED_FINDINGS_MAX)
        log_warning("pool %s has %zu more faults", name, findings->count - LOGGED_FINDINGS_MAX);
}

static int open_disk(const struct pool_config *config, bool may_be_new, struct disk_pool *self,
                     struct error *error)
{
    struct findings findings = {0};
    /* If this fails, disk_open() tells why. */
    AUTO(close_fd) int fd = open(config->location, O_PATH | O_CLOEXEC);

    if (backing_get_queue(fd, &self->queue) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    const struct disk_open_options options = {DISK_SERVE, note_finding, &findings, self->queue};
    int r = disk_open(config->location, &options, &self->disk, error);
    if (r == 0)
        log_findings(config->name, &findings);
    if (r != -ENOENT && r != -EMEDIUMTYPE)
        return r;
    return error_set(error, r, "%s; %s`berthctl pool format` makes a new, empty pool", error->text,
                     may_be_new ? "" : "is the right disk there? ");
}

static int64_t rest_after(void *pool, uint32_t bytes, int64_t began_ns)
{
    return pool_rest_after(pool, QOS_WRITE, bytes, began_ns);
}

static int describe(struct pool *pool, struct error *error)
{
    struct disk_status status;

    disk_describe(pool_disk(pool), &status);
    pool->block_bytes = status.sector_bytes;
    pool->has_reflinks = true;
    pool->allocation_bytes = DISK_CLUSTER_BYTES;
    pool->mapping_bytes = NODES_FOR_A_WRITE * status.node_weight_bytes;
    pool->max_volume_bytes = DISK_OBJECT_MAX_BYTES;
    snprintf(pool->uuid, sizeof(pool->uuid), "%s", status.uuid);
    if (!status.is_direct)
        log_warning("pool %s has no O_DIRECT, so its data goes through the page cache", pool->name);
    return backing_describe(pool, status.fd, status.is_direct, error);
}

int disk_pool_open(const struct pool_config *config, const struct pool_context *context,
                   struct pool **opened, struct error *error)
{
    struct disk_pool *self = malloc(sizeof(*self));

    if (!self)
        return error_set(error, -ENOMEM, "out of memory");
    *self = (struct disk_pool){.pool = {config->type, &disk_pool_ops, config->name,
                                        .write_back = config->write_back,
                                        .scheduler = context->scheduler}};
    struct pool *pool = &self->pool;
    int r = open_disk(config, context->may_be_new, self, error) ?: describe(pool, error);
    if (r == 0 && (r = copier_new(pool, disk_pool_open_part, &pool->copier)) < 0)
        error_format(error, "cannot start its threads: %s", strerror(-r));
    if (r < 0) {
        pool->ops->close(pool);
        return error_set(error, r, "pool %s in %s: %s", config->name, config->location,
                         error->text);
    }
    disk_pace_folding(self->disk, (struct disk_pacer){rest_after, pool});
    *opened = pool;
    return 0;
}
