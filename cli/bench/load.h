/* Puts IO on a device through io_uring, times it, and checks the data of every read. */
#pragma once

#include <stdbool.h>

#include "cli/bench/contents.h"
#include "common/latency.h"

enum {
    LOAD_THREADS_MAX = 4,
    LOAD_STALL_SECONDS = 60, /* longer than the kernel takes to notice a dead path */
};

struct load {
    const char *name;
    bool writes, is_random;
    uint32_t io_bytes; /* 0 for a mix of sizes from 4 KiB to 1 MiB */
    unsigned depth;    /* of all threads together; a power of two */
};

struct load_target {
    int fd;
    uint64_t bytes; /* the IO stays below this; a multiple of 1 MiB, and 4 MiB or more */
    struct contents *contents;
    const atomic_bool *is_interrupted;
};

struct load_figures {
    uint64_t operations, bytes, elapsed_ns;
    uint64_t latency_sum_ns, latency_max_ns;
    uint32_t latencies[LATENCY_CLASSES];
};

/* Fails unless this process may use io_uring. */
int load_require(struct error *error);

/* Runs for that long or, with 0 seconds, once through the target. Whatever it reads must have been
 * written. Gives -EILSEQ for wrong data, -EINTR if it is interrupted, -ETIMEDOUT if no IO completes
 * for LOAD_STALL_SECONDS, or -EIO. After a failure, IO may still be in flight. */
int load_run(const struct load *load, const struct load_target *target, unsigned seconds,
             struct load_figures *figures, struct error *error);
