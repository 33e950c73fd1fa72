#include "host/agent/path_monitor.h"

#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "host/drivers/nbd_netlink.h"
#include "host/drivers/nvme_fabrics.h"
#include "host/drivers/rnbd_recovery.h"

enum {
    /* A path that fails again at once has not come back, or its IO could wait for ever. */
    SETTLE_MS = 2000,
    /* Over NBD, IO that keeps failing looks like one outage after another. */
    NBD_SAME_OUTAGE_MS = 60 * 1000,
    DOUBT_MS = 3000,
    REOPEN_PAUSE_MS = 1000,
    /* Each try makes the kernel log an error, so only IO that waits is worth hurrying for. */
    UNHURRIED_PAUSE_MS = 5000,
};

static int reopen(struct job *job)
{
    return rnbd_reopen(&CONTAINER_OF(job, struct path_monitor, job)->device, &job->error);
}

static int cut(struct job *job)
{
    const struct path_monitor *monitor = CONTAINER_OF(job, struct path_monitor, job);

    return nbd_netlink_cut(&monitor->device.disk, monitor->attachment_id, &job->error);
}

bool path_monitor_is_idle(struct path_monitor *monitor)
{
    struct job *job = &monitor->job;

    if (job_has_ended(job)) {
        job_report(job, job->run == cut ? "disconnect" : "reopen", monitor->device.disk.node);
        monitor->has_cut = job->run == cut && job->result == 0;
        monitor->is_refused |=
            job->result == -ENOENT || job->result == -EREMOTEIO || job->result == -EROFS;
    }
    return !job->is_running;
}

/* New IO on a lost connection fails, and so fails the path. Only what it had already would hang. */
static void settle_doubt(struct path_monitor *monitor, const struct multipath *multipath,
                         const struct block_device *path)
{
    uint64_t progress, now_ms = monotonic_ms();
    bool is_busy = block_device_is_busy(path, &progress);

    if (!monitor->progress_ms) {
        monitor->progress = progress;
        monitor->progress_ms = now_ms;
    }
    bool is_stuck = is_busy && progress == monitor->progress;
    if (is_stuck && now_ms - monitor->progress_ms < DOUBT_MS)
        return;
    if (is_stuck)
        multipath_set_path_active(multipath, false);
    monitor->is_in_doubt = false;
    monitor->progress_ms = 0;
}

/* The driver gives back the IO of a lost connection only when the device is disconnected. */
static void mend_nbd(struct path_monitor *monitor, const struct multipath *multipath,
                     const struct block_device *path)
{
    if (monitor->is_in_doubt)
        settle_doubt(monitor, multipath, path);
    if (multipath->is_path_active || strcmp(path->node, monitor->device.disk.node) != 0)
        monitor->has_cut = false;
    if (!multipath->is_path_active && !monitor->has_cut &&
        job_is_due(&monitor->job, REOPEN_PAUSE_MS)) {
        monitor->device.disk = *path;
        job_start(&monitor->job, cut);
    }
}

/* After a reconnect the kernel tries to open the device once, and keeps a refusal to itself. */
static void mend_rnbd(struct path_monitor *monitor, const struct multipath *multipath,
                      const struct rnbd_device *device)
{
    struct rnbd_paths paths;

    rnbd_find_paths(device->session_name, &paths);
    for (unsigned i = 0; i < paths.lost_count; i++)
        reconnector_try(paths.lost[i],
                        multipath->is_queueing && !paths.connected_count ? 0 : UNHURRIED_PAUSE_MS);
    if (device->open) {
        monitor->is_refused = false;
        if (!multipath->is_path_active)
            multipath_set_path_active(multipath, true);
    } else if (paths.connected_count &&
               job_is_due(&monitor->job,
                          monitor->is_refused ? UNHURRIED_PAUSE_MS : REOPEN_PAUSE_MS)) {
        monitor->device = *device;
        job_start(&monitor->job, reopen);
    }
}

/* The kernel reconnects by itself. Returns whether it has a way to the node. */
static bool mend_nvme(struct path_monitor *monitor, const struct multipath *multipath,
                      const struct nvme_device *device, const struct path_monitor_input *input)
{
    struct nvme_paths paths = nvme_count_paths(device);

    monitor->nvme_paths = paths.count;
    if (paths.live_count && !multipath->is_path_active && !input->is_superseded)
        multipath_set_path_active(multipath, true);
    return paths.live_count;
}

static void time_outage(struct path_monitor *monitor, bool is_healthy, bool is_nbd,
                        const char *volume)
{
    uint64_t now_ms = monotonic_ms(), calm_ms = now_ms - monitor->last_trouble_ms;

    if (!is_healthy && !monitor->is_in_outage) {
        if (!is_nbd || !monitor->outage_began_ms || calm_ms >= NBD_SAME_OUTAGE_MS)
            monitor->outage_began_ms = now_ms;
        monitor->is_in_outage = true;
        log_warning("%s has lost its storage node", volume);
    }
    if (!is_healthy) {
        monitor->last_trouble_ms = now_ms;
    } else if (monitor->is_in_outage && calm_ms >= SETTLE_MS) {
        monitor->is_in_outage = false;
        log_info("%s is back", volume);
    }
}

/* NULL if IO is to queue. */
static const char *reason_to_fail(const struct path_monitor *monitor,
                                  const struct path_monitor_input *input)
{
    uint64_t waited_ms =
        monitor->is_in_outage ? monitor->last_trouble_ms - monitor->outage_began_ms : 0;

    if (input->has_failed)
        return "the volume has failed";
    if (monitor->is_refused)
        return "the storage node refuses to open it";
    return waited_ms >= input->queue_limit_ms ? "an outage may last no longer than --queue-limit"
                                              : NULL;
}

bool path_monitor_check(struct path_monitor *monitor, const struct multipath *multipath,
                        const struct path_monitor_input *input)
{
    struct nvme_device namespace;
    struct rnbd_device device;
    struct block_device path;
    bool has_path = block_device_init_by_number(&path, multipath->path) == 0;
    bool is_rnbd = has_path && rnbd_inspect(&path, multipath->attachment_id, &device) > 0;
    bool is_nbd = has_path && !is_rnbd && nbd_netlink_serves(&path, multipath->attachment_id);
    bool is_nvme = has_path && nvme_inspect(&path, multipath->attachment_id, &namespace);
    bool has_live_nvme = is_nvme && mend_nvme(monitor, multipath, &namespace, input);
    bool is_healthy =
        multipath->is_path_active && (is_nbd || has_live_nvme || (is_rnbd && device.open));

    path_monitor_is_idle(monitor);
    if (is_rnbd && !input->is_superseded)
        mend_rnbd(monitor, multipath, &device);
    if (is_nbd)
        mend_nbd(monitor, multipath, &path);
    time_outage(monitor, is_healthy, is_nbd, input->volume);
    const char *reason = reason_to_fail(monitor, input);
    if (multipath->is_queueing != !reason && multipath_set_queueing(multipath, !reason) == 0 &&
        reason)
        log_warning("%s does not queue IO any more: %s", input->volume, reason);
    return !is_rnbd && !is_nvme && !is_healthy;
}

void path_monitor_forget(struct path_monitor *monitor)
{
    if (path_monitor_is_idle(monitor))
        *monitor = (struct path_monitor){monitor->attachment_id, .is_in_doubt = true};
}
