/* A histogram of latencies, with eight classes for each power of two, from a microsecond to two
 * minutes. */
#pragma once

#include <stdint.h>

#include "common/macros.h"

enum {
    LATENCY_CLASSES = 200,
    LATENCY_CLASS_BITS = 3,
    LATENCY_TICK_SHIFT = 10, /* a little over a microsecond */
};

static inline unsigned latency_class_of(int64_t latency_ns)
{
    uint64_t ticks = latency_ns >> LATENCY_TICK_SHIFT;
    unsigned shift = 63 - __builtin_clzll(ticks | 1 << LATENCY_CLASS_BITS) - LATENCY_CLASS_BITS;

    return MIN((shift << LATENCY_CLASS_BITS) + (ticks >> shift), LATENCY_CLASSES - 1);
}

static inline int64_t latency_class_end_ns(unsigned slot)
{
    unsigned shift = MAX(slot >> LATENCY_CLASS_BITS, 1) - 1;

    return (int64_t)(slot - (shift << LATENCY_CLASS_BITS) + 1) << (shift + LATENCY_TICK_SHIFT);
}

/* The latency that at least `per_mille` thousandths of the IO stayed under, or 0 without IO. */
static inline int64_t latency_percentile_ns(const uint32_t counts[LATENCY_CLASSES],
                                            unsigned per_mille)
{
    uint64_t total = 0, below = 0;

    for (unsigned slot = 0; slot < LATENCY_CLASSES; slot++)
        total += counts[slot];
    for (unsigned slot = 0; total && slot < LATENCY_CLASSES; slot++) {
        below += counts[slot];
        if (below * 1000 >= total * per_mille)
            return latency_class_end_ns(slot);
    }
    return 0;
}
