#include "blockd/store/ceph/type.h"

#include <string.h>

/* Takes "POOL[,user=NAME][,conf=FILE]". */
static int parse(char *text, bool is_in_file, struct pool_config *config, struct error *error)
{
    config->location = strsep(&text, ",");
    for (char *value; (value = strsep(&text, ","));) {
        const char *key = strsep(&value, "=");
        bool is_user = strcmp(key, "user") == 0;

        if ((!is_user && strcmp(key, "conf") != 0) || !value || !*value)
            return error_set(error, -EINVAL,
                             "after rbd:POOL comes ,user=NAME or ,conf=FILE, not '%s'", key);
        config->options[is_user ? CEPH_USER : CEPH_CONF] = value;
    }
    const char *conf = config->options[CEPH_CONF];
    if (is_in_file && conf && *conf != '/')
        return error_set(error, -EINVAL, "the path after conf= has to start with a /");
    return *config->location
               ? 0
               : error_set(error, -EINVAL, "write NAME=rbd:POOL, with a pool of Ceph");
}

const struct pool_type ceph_pool_type = {
    .name = "rbd",
    .is_shared = true,
    .is_remote = true,
    /* librbd's handle, and its object map, which has two bits for each 4 MiB. */
    .open_bytes = 512 * KIB,
    .bytes_per_open_byte = 16 * MIB,
    .parse = parse,
    .open = ceph_pool_open,
};
