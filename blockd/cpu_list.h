/* Sets of CPUs as text, such as "2-5,8". */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "common/error.h"

enum {
    CPU_LIST_SIZE = 4 * CPU_SETSIZE
};

/* Refuses an empty list, and CPUs that this machine does not have. */
int cpu_list_parse(const char *text, cpu_set_t *cpus, struct error *error);

/* Returns `text`. */
const char *cpu_list_format(char text[CPU_LIST_SIZE], const cpu_set_t *cpus);
