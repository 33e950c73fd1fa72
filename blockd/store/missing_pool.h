#pragma once

#include "blockd/store/pool.h"

/* Returns a placeholder for a pool that cannot be opened. It refuses all work, and never reports
 * that it is empty. `config` is NULL for a pool that is not configured. */
struct pool missing_pool(const char *name, const struct pool_config *config);
