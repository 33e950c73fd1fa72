/* Keeps tenants from using up something that they share, with no quota set. */
#pragma once

#include <stdint.h>

#include "common/macros.h"

/* How much more a tenant that has `held` may take, when all tenants together have `used`.
 *
 * Anyone may use the first three quarters. Beyond them, a tenant may hold at most a quarter of what
 * then stays free, so each that is greedy leaves most of it to the next. A tenant that has nothing
 * may always take a first unit. */
static inline uint64_t fair_amount_left(uint64_t total, uint64_t used, uint64_t held)
{
    uint64_t free = total - MIN(used, total), kept = total / 4;
    uint64_t unkept = free - MIN(kept, free), fair = (free - MIN(4 * held, free)) / 5;

    return MAX(MAX(unkept, fair), (uint64_t)(free && !held));
}
