/* Tells in constant time that a small write overlaps none of the IO under way. It may report an
 * overlap where there is none, but never misses one. */
#pragma once

#include "blockd/store/store.h"

enum {
    OVERLAP_PAGE_SHIFT = 12,
    OVERLAP_COUNTERS = 256,
    OVERLAP_SMALL_BYTES = 16 * 1024,
};

/* It starts zeroed. */
struct overlap_filter {
    uint32_t others;                  /* counts all other IO, which may overlap anything */
    uint32_t pages[OVERLAP_COUNTERS]; /* counts small writes, by page number */
};

/* `step` is 1 when the IO enters the filter, and -1 when it leaves. Returns whether it may overlap
 * an IO that is already in the filter. */
static inline bool overlap_filter_count(struct overlap_filter *filter, const struct store_io *io,
                                        int step)
{
    if (io->op != STORE_WRITE || io->bytes > OVERLAP_SMALL_BYTES) {
        filter->others += step;
        return true;
    }
    uint64_t page = io->offset >> OVERLAP_PAGE_SHIFT;
    uint64_t last = (io->offset + io->bytes - 1) >> OVERLAP_PAGE_SHIFT;
    uint32_t found = filter->others;

    do {
        found |= filter->pages[page % OVERLAP_COUNTERS];
        filter->pages[page % OVERLAP_COUNTERS] += step;
    } while (page++ < last);
    return found;
}
