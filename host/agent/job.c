#include "host/agent/job.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"

bool job_is_due(const struct job *job, uint64_t pause_ms)
{
    return !job->is_running && (!job->ended_ms || monotonic_ms() - job->ended_ms >= pause_ms);
}

static void *job_thread(void *argument)
{
    struct job *job = argument;

    job->result = job->run(job);
    return NULL;
}

void job_start(struct job *job, int (*run)(struct job *job))
{
    job->run = run;
    job->ended_ms = monotonic_ms();
    int r = pthread_create(&job->thread, NULL, job_thread, job);
    job->is_running = r == 0;
    if (r)
        log_error("cannot start a thread: %s", strerror(r));
}

bool job_has_ended(struct job *job)
{
    if (!job->is_running || pthread_tryjoin_np(job->thread, NULL) != 0)
        return false;
    job->is_running = false;
    job->ended_ms = monotonic_ms();
    return true;
}

void job_report(struct job *job, const char *action, const char *object)
{
    if (job->result < 0 && strcmp(job->reported.text, job->error.message.text) != 0)
        log_warning("cannot %s %s yet: %s", action, object, job->error.message.text);
    job->reported = job->result < 0 ? job->error.message : (struct error){""};
}
