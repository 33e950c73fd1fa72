/* Watches one stack: gets its path back, and decides whether IO queues meanwhile. It never blocks,
 * and needs no API. All its state but the times can be read from the kernel again. */
#pragma once

#include "common/job.h"
#include "host/drivers/rnbd_sysfs.h"
#include "host/linux/multipath.h"

/* It starts zeroed, but for the ID. */
struct path_monitor {
    const char *attachment_id;
    bool is_in_outage;
    uint64_t outage_began_ms, last_trouble_ms;
    bool is_refused; /* the node has said that it will not open the device */

    /* An NBD device may have lost its connection while nobody was listening. */
    bool is_in_doubt;
    uint64_t progress, progress_ms;
    bool has_cut;

    unsigned nvme_paths; /* its controllers, connected or not */

    struct job job;
    struct rnbd_device device; /* the job's; for NBD, only its disk */
};

struct path_monitor_input {
    const char *volume; /* for the log */
    uint64_t queue_limit_ms;
    bool has_failed;    /* as the API says */
    bool is_superseded; /* its path leads to a node that no longer serves it */
};

/* Returns whether only mapping it anew can bring the path back. */
bool path_monitor_check(struct path_monitor *monitor, const struct multipath *multipath,
                        const struct path_monitor_input *input);

/* Collects its job, and returns whether it has none left. */
bool path_monitor_is_idle(struct path_monitor *monitor);

/* For a time in which it is not checked. */
void path_monitor_forget(struct path_monitor *monitor);
