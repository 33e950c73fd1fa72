/* Brings RNBD paths back sooner than the kernel would. Each has its own job, since one whose server
 * is silent blocks for half a minute. For the main thread. */
#pragma once

#include <stdint.h>

/* Starts a try, unless one is running or has ended within `pause_ms`. */
void reconnector_try(const char *path, uint64_t pause_ms);

/* Call it in every round. */
void reconnector_tidy(void);
