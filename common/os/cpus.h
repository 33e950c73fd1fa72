#pragma once

#include <pthread.h>
#include <sched.h>

/* Counts the CPUs that this thread may run on. The system call fails only if there are more than a
 * cpu_set_t can hold. */
static inline unsigned usable_cpus(void)
{
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

/* Empty where there are more CPUs than a cpu_set_t can hold. */
static inline cpu_set_t cpus_of_thread(pthread_t thread)
{
    cpu_set_t cpus;

    if (pthread_getaffinity_np(thread, sizeof(cpus), &cpus))
        CPU_ZERO(&cpus);
    return cpus;
}
