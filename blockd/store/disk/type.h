/* Pools that own a block device or one file. engine/disk.h keeps their data. */
#pragma once

#include "blockd/store/pool.h"

extern const struct pool_type disk_pool_type;

int disk_pool_open(const struct pool_config *config, const struct pool_context *context,
                   struct pool **pool, struct error *error);
