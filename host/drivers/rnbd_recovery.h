/* The RNBD driver's `recover` and `tick`. They bring lost paths back sooner than the kernel would,
 * and reopen devices that the kernel has left closed. */
#pragma once

#include "host/drivers/path_recovery.h"

bool rnbd_recover(struct path_recovery *recovery, const struct multipath *multipath,
                  const struct device *device, bool is_superseded);
bool rnbd_tick(void (*on_loss)(void *context, const struct block_device *disk), void *context);
