/* Watches the path of one multipath device. It has the driver restore a lost path, and decides
 * whether IO queues or fails meanwhile. It never blocks and needs no API. Apart from its
 * timestamps, all of its state can be read from the kernel again. */
#pragma once

#include "host/drivers/path_recovery.h"

/* It starts zeroed, apart from `recovery.attachment_id`. */
struct path_monitor {
    bool is_in_outage;
    uint64_t outage_began_ms, last_unhealthy_ms;
    struct path_recovery recovery;
};

struct path_monitor_input {
    const char *volume; /* for the log */
    uint64_t queue_limit_ms;
    bool has_failed;    /* the API says that the volume has failed */
    bool is_superseded; /* the path leads to a node that no longer serves the volume */
};

/* Call it on each tick. Returns true if only mapping the attachment again can restore the path. */
bool path_monitor_check(struct path_monitor *monitor, const struct multipath *multipath,
                        const struct path_monitor_input *input);

/* Call it on each tick without a check, since what the monitor knows goes stale. */
void path_monitor_reset(struct path_monitor *monitor);
