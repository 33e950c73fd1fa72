#include "cli/setup/pool_setting.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text.h"

bool pool_setting_parse(const char *text, struct pool_setting *pool)
{
    const char *location = strchr(text, '=');

    if (!location)
        return false;
    snprintf(pool->name, sizeof(pool->name), "%.*s", (int)(location++ - text), text);
    pool->kind = text_starts_with(location, DISK_PREFIX) ? POOL_ON_DISK
                 : text_starts_with(location, "rbd:")    ? POOL_IN_CEPH
                                                         : POOL_IN_DIRECTORY;
    if (pool->kind != POOL_IN_DIRECTORY)
        location = strchr(location, ':') + 1;
    snprintf(pool->location, sizeof(pool->location), "%.*s", (int)strcspn(location, ","), location);
    return true;
}

bool pool_setting_is_device(const struct pool_setting *pool)
{
    struct stat status;

    if (pool->kind != POOL_ON_DISK)
        return false;
    return stat(pool->location, &status) == 0 ? S_ISBLK(status.st_mode)
                                              : text_starts_with(pool->location, "/dev/");
}
