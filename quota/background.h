/* Makes a pool's own work, such as copying and freeing, give way to its tenants' IO. Such work runs
 * on threads that may block, in steps of about a MiB. */
#pragma once

#include "quota/scheduler.h"

/* From any thread, after each step. Charges the step to the pool, and returns how long the thread
 * has to rest: at most a few seconds.
 *
 * While tenants have IO, all of the pool's background work together gets a quarter of the time,
 * and of the capacity if one is set. Otherwise only the capacity holds it back. */
int64_t qos_rest_after(struct qos_pool *pool, const struct qos_request *step, int64_t began_ns,
                       int64_t now_ns);
