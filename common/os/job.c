#include "common/os/job.h"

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

bool job_start(struct job *job, int (*run)(struct job *job))
{
    job->run = run;
    job->ended_ms = monotonic_ms();
    int r = pthread_create(&job->thread, NULL, job_thread, job);
    job->is_running = r == 0;
    if (r)
        log_error("cannot start a thread: %s", strerror(r));
    return job->is_running;
}

static void set_ended(struct job *job)
{
    job->is_running = false;
    job->ended_ms = monotonic_ms();
}

bool job_has_ended(struct job *job)
{
    if (!job->is_running || pthread_tryjoin_np(job->thread, NULL) != 0)
        return false;
    set_ended(job);
    return true;
}

void job_wait(struct job *job)
{
    if (!job->is_running)
        return;
    pthread_join(job->thread, NULL);
    set_ended(job);
}

void job_report(struct job *job, const char *action, const char *object)
{
    if (job->result < 0 && strcmp(job->reported.text, job->error.text) != 0)
        log_warning("cannot %s %s yet: %s", action, object, job->error.text);
    job->reported = job->result < 0 ? job->error : (struct error){""};
}
