#pragma once

#include <sched.h>

/* Counts the CPUs that this thread may run on. The system call fails only if there are more than a
 * cpu_set_t can hold. */
static inline unsigned usable_cpus(void)
{
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? CPU_SETSIZE : CPU_COUNT(&cpus);
}
