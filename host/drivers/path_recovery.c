#include "host/drivers/path_recovery.h"

#include <errno.h>

void path_recovery_start(struct path_recovery *recovery, const struct device *device,
                         const char *action, int (*repair)(struct job *job), uint64_t pause_ms)
{
    if (!job_is_due(&recovery->job, pause_ms))
        return;
    recovery->device = *device;
    recovery->action = action;
    job_start(&recovery->job, repair);
}

bool path_recovery_is_idle(struct path_recovery *recovery)
{
    struct job *job = &recovery->job;

    if (job_has_ended(job)) {
        job_report(job, recovery->action, recovery->device.disk.node);
        recovery->has_succeeded = job->result == 0;
        recovery->is_refused |=
            job->result == -ENOENT || job->result == -EREMOTEIO || job->result == -EROFS;
    }
    return !job->is_running;
}
