/* How much of a pool a tenant has to leave free, where the tenants could fill it: an eighth of what
 * it holds. So the tenant that holds most is the first to be refused, and many small tenants can
 * still use nearly all of the pool. Switches share their buffers in the same way; see Choudhury and
 * Hahne's dynamic thresholds. */
#pragma once

#include <stdint.h>

#include "common/macros.h"

enum {
    HELD_PER_FREE = 8
};

static inline uint64_t space_to_leave(uint64_t held_bytes)
{
    return held_bytes / HELD_PER_FREE;
}

/* What is still free when the tenant has taken all that it may of `free_bytes`. */
static inline uint64_t space_floor(uint64_t held_bytes, uint64_t free_bytes)
{
    return (held_bytes + free_bytes) / (HELD_PER_FREE + 1);
}
