/* What a driver's `recover` remembers about one attachment from one tick of the agent to the next.
 */
#pragma once

#include "common/os/job.h"
#include "host/drivers/driver.h"

enum {
    RECOVERY_PAUSE_MS = 1000, /* between two repairs */
};

/* It starts zeroed, apart from the ID. */
struct path_recovery {
    const char *attachment_id;
    unsigned path_count; /* connected or not; set by drivers that have `count_wanted_paths` */
    bool is_refused;     /* the node has said that it will not open the device */

    /* The kernel may have reported a lost connection while no agent was listening. A driver that
     * relies on such reports then watches whether the device's IO makes progress. */
    bool may_have_missed_loss;
    uint64_t progress, progress_ms;

    /* A repair that may block. */
    struct job job;
    const char *action; /* a verb, for the log */
    struct device device;
    bool has_succeeded;
};

/* Runs `repair` in the job, unless that is running or has ended within `pause_ms`. A repair that
 * fails with -ENOENT, -EREMOTEIO or -EROFS has been refused by the node. */
void path_recovery_start(struct path_recovery *recovery, const struct device *device,
                         const char *action, int (*repair)(struct job *job), uint64_t pause_ms);

/* Takes the result of a repair that has ended. Returns whether none is running. */
bool path_recovery_is_idle(struct path_recovery *recovery);
