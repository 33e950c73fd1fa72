/* What the mapping code keeps under /run, where it lasts as long as the kernel's devices do. */
#pragma once

#include <limits.h>

#include "common/error.h"

#define RUN_STATE_LABEL_SIZE 4096

/* Returns a descriptor that keeps other maps and unmaps on this host waiting until it is closed.
 * Waits up to `seconds` for it, then fails with -EBUSY. */
int run_state_lock(unsigned seconds, struct error *error);

/* After a detach from elsewhere the API no longer knows which device was the volume's, so each
 * mapped device path is noted under a label. Hold the lock for these. */
int run_state_remember(const char *device_path, const char *label, struct error *error);
void run_state_forget(const char *device_path);

/* Returns 1 and a device path with this label, or 0. */
int run_state_recall(const char *label, char device_path[NAME_MAX + 1]);
