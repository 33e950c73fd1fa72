/* The value of a `pool` key in blockd.conf. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define DISK_PREFIX "disk:"

struct pool_setting {
    enum {
        POOL_IN_DIRECTORY,
        POOL_ON_DISK,
        POOL_IN_CEPH,
    } kind;
    char name[64];
    char location[PATH_MAX]; /* without its prefix and its options */
};

/* Returns false if the text has no name. Only berth-blockd checks the rest. */
bool pool_setting_parse(const char *text, struct pool_setting *pool);

/* Whether the pool is on a block device, which need not be there now. */
bool pool_setting_is_device(const struct pool_setting *pool);
