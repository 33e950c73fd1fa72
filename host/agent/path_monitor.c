#include "host/agent/path_monitor.h"

#include "common/clock.h"
#include "common/log.h"

enum {
    /* An outage ends only once the path has been healthy for this long. Otherwise a path that keeps
     * coming back and failing at once would queue IO for ever. */
    SETTLE_MS = 2000,
};

static void time_outage(struct path_monitor *monitor, bool is_healthy, unsigned gap_ms,
                        const char *volume)
{
    uint64_t now_ms = monotonic_ms(), healthy_ms = now_ms - monitor->last_unhealthy_ms;

    if (!is_healthy && !monitor->is_in_outage) {
        if (!monitor->outage_began_ms || healthy_ms >= gap_ms)
            monitor->outage_began_ms = now_ms;
        monitor->is_in_outage = true;
        log_warning("%s has lost its storage node", volume);
    }
    if (!is_healthy) {
        monitor->last_unhealthy_ms = now_ms;
    } else if (monitor->is_in_outage && healthy_ms >= SETTLE_MS) {
        monitor->is_in_outage = false;
        log_info("%s is back", volume);
    }
}

/* Returns why IO should fail during an outage, or NULL if it should queue. */
static const char *reason_to_fail(const struct path_monitor *monitor,
                                  const struct path_monitor_input *input)
{
    uint64_t waited_ms =
        monitor->is_in_outage ? monitor->last_unhealthy_ms - monitor->outage_began_ms : 0;

    if (input->has_failed)
        return "the volume has failed";
    if (monitor->recovery.is_refused)
        return "the storage node refuses to open it";
    return waited_ms >= input->queue_limit_ms ? "an outage may last no longer than --queue-limit"
                                              : NULL;
}

bool path_monitor_check(struct path_monitor *monitor, const struct multipath *multipath,
                        const struct path_monitor_input *input)
{
    struct device path;
    const struct device_driver *driver =
        device_under_multipath(multipath, &path) ? path.driver : NULL;

    path_recovery_is_idle(&monitor->recovery);
    bool is_connected =
        driver && driver->recover(&monitor->recovery, multipath, &path, input->is_superseded);
    bool is_healthy = is_connected && multipath->is_path_active;
    time_outage(monitor, is_healthy, driver ? driver->outage_gap_ms : 0, input->volume);
    const char *reason = reason_to_fail(monitor, input);
    if (multipath->is_queueing != !reason && multipath_set_queueing(multipath, !reason) == 0 &&
        reason)
        log_warning("%s does not queue IO any more: %s", input->volume, reason);
    return !is_healthy && (!driver || driver->cannot_reconnect);
}

void path_monitor_reset(struct path_monitor *monitor)
{
    if (path_recovery_is_idle(&monitor->recovery))
        *monitor = (struct path_monitor){
            .recovery = {monitor->recovery.attachment_id, .may_have_missed_loss = true}};
}
