/* Memory for tenants' data. */
#pragma once

#include <stddef.h>

enum {
    PAGE_BYTES = 4096
};

/* Zeroed, page-aligned memory that stays out of core dumps, or NULL. munmap() frees it. */
void *pages_map(size_t bytes);
