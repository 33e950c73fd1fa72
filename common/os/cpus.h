#pragma once

#include <sched.h>

/* Those that this thread may run on. Asking fails only if there are more than a set can hold. */
static inline unsigned usable_cpus(void)
{
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? CPU_SETSIZE : CPU_COUNT(&cpus);
}
