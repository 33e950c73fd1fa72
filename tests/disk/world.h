/* A simulated machine for the engine of disk pools. It takes the place of threads, the clock and
 * io_uring, so that one seed decides the order of everything. Threads are coroutines, which are
 * switched whenever one takes a lock or waits for its ring. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>

#include "blockd/ring.h"

/* Runs `main` as the first thread, until all threads have ended. */
void world_run(uint64_t seed, void *(*main)(void *), void *argument);

/* Calls `event` once, after that many more steps of the threads and the device. NULL cancels it. */
void world_schedule(uint64_t steps, void (*event)(void));

/* Calls `event` once, in the next reader that has read an entry of a map. */
void world_overtake_reader(void (*event)(void));

uint64_t random_below(uint64_t end);

static inline bool one_in(uint64_t count)
{
    return count && random_below(count) == 0;
}

void world_fail(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : world_fail("%s:%d: expected %s", __FILE__, __LINE__, #condition))
