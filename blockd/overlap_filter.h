/* Tells in constant time that a small write touches none of the IO under way. It may claim an
 * overlap that is none, and never misses one. */
#pragma once

#include "blockd/store/store.h"

enum {
    OVERLAP_PAGE_SHIFT = 12,
    OVERLAP_COUNTERS = 256,
    OVERLAP_SMALL_BYTES = 16 * 1024,
};

/* It starts zeroed. */
struct overlap_filter {
    uint32_t others;                  /* all but small writes, which may touch anything */
    uint32_t pages[OVERLAP_COUNTERS]; /* small writes, by their pages' numbers */
};

/* `step` is 1 as the IO enters, and -1 as it leaves. Returns whether it may meet one that is in. */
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
