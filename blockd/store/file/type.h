/* Pools that are a directory of sparse files. */
#pragma once

#include "blockd/store/pool.h"

/* Indices into a configuration's `options`. */
enum {
    FILE_BUFFERED, /* if it is not NULL, use the page cache even where O_DIRECT would work */
};

extern const struct pool_type file_pool_type;

int file_pool_open(const struct pool_config *config, const struct pool_context *context,
                   struct pool **pool, struct error *error);
