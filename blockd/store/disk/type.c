#include "blockd/store/disk/type.h"

#include "blockd/store/disk/engine/disk.h"
#include "blockd/store/suffixes.h"

/* Takes "PATH[,cache=writeback]". */
static int parse(char *text, bool is_in_file, struct pool_config *config, struct error *error)
{
    struct suffix cache = {.name = "cache", .values = {cache_name(false), cache_name(true)}};
    int r = take_suffixes(text, &cache, 1, error);

    if (r == 0 && !*text)
        return error_set(error, -EINVAL, "write NAME=disk:PATH, with a block device or a file");
    if (r == 0 && is_in_file && *text != '/')
        return error_set(error, -EINVAL, "the path after disk: has to start with a /");
    config->location = text;
    config->write_back = cache.is_second;
    return r;
}

const struct pool_type disk_pool_type = {
    .name = "disk",
    .copies_between_pools = true,
    .shares_thick = true,
    .copies_groups = true,
    .tracks_changes = true,
    .counts_usage = true,
    .least_volume_bytes = DISK_CLUSTER_BYTES + DISK_PAGE_BYTES,
    .parse = parse,
    .open = disk_pool_open,
};
