/* Linux resets an NVMe controller whose command waits for 30 s. So a session may have no more
 * commands under way than its limits let through in half of that. */
#pragma once

#include <sys/param.h>

#include "quota/qos.h"

enum {
    NVME_WAIT_SECONDS = 15,
    NVME_LEAST_DEPTH = 4, /* Linux keeps two entries of a queue for itself */
};

/* How many commands the limits let through in that time, if each is as large as it can be. It takes
 * resolved settings. */
static inline uint64_t nvme_commands_within_wait(const struct qos *qos, uint32_t max_io_bytes)
{
    uint64_t commands = UINT64_MAX;

    qos_for_each_meter (scope, unit) {
        uint64_t limit = qos->meters[scope][unit].limit;
        if (limit)
            commands =
                MIN(commands, limit * NVME_WAIT_SECONDS / (unit == QOS_BYTES ? max_io_bytes : 1));
    }
    return commands;
}
