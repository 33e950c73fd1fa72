#pragma once

#include <jansson.h>

/* Returns a new object with this machine's kernel, CPUs and RDMA ports. */
json_t *machine_describe(void);
