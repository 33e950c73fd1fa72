#include "host/agent/port_defaults.h"

#include "common/macros.h"

enum {
    RETRY_MS = 1000
};

static int make_default(struct job *job)
{
    return traffic_class_make_default(CONTAINER_OF(job, struct port_defaults, job)->class,
                                      &job->error);
}

void port_defaults_tick(struct port_defaults *defaults)
{
    struct job *job = &defaults->job;

    if (job_has_ended(job))
        job_report(job, "set", "the traffic class");
    if (!defaults->class.is_set || job->is_running)
        return;
    uint64_t fingerprint = rdma_devices_fingerprint();
    bool retries = job->result < 0 && job_is_due(job, RETRY_MS);
    if ((fingerprint != defaults->fingerprint || retries) && job_start(job, make_default))
        defaults->fingerprint = fingerprint;
}

bool port_defaults_stop(struct port_defaults *defaults)
{
    return job_has_ended(&defaults->job) || !defaults->job.is_running;
}
