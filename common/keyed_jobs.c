#include "common/keyed_jobs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/id.h"
#include "common/os/job.h"

struct keyed_job {
    struct list link;
    struct job job;
    const struct keyed_jobs *jobs;
    char id[ID_SIZE];
};

void keyed_jobs_init(struct keyed_jobs *jobs, void (*work)(void *, const char *), void *context,
                     size_t most)
{
    *jobs = (struct keyed_jobs){.work = work, .context = context, .most = most};
    list_init(&jobs->running);
}

static int run(struct job *job)
{
    const struct keyed_job *keyed = CONTAINER_OF(job, struct keyed_job, job);

    keyed->jobs->work(keyed->jobs->context, keyed->id);
    return 0;
}

static void reap(struct keyed_jobs *jobs, struct keyed_job *keyed)
{
    job_wait(&keyed->job);
    list_remove(&keyed->link);
    jobs->count--;
    free(keyed);
}

/* Also reaps the ended jobs that it comes across. */
static bool is_running(struct keyed_jobs *jobs, const char *id)
{
    list_for_each (struct keyed_job, keyed, &jobs->running, link) {
        if (job_has_ended(&keyed->job))
            reap(jobs, keyed);
        else if (strcmp(keyed->id, id) == 0)
            return true;
    }
    return false;
}

void keyed_jobs_start(struct keyed_jobs *jobs, const char *id)
{
    struct keyed_job *keyed =
        is_running(jobs, id) || jobs->count == jobs->most ? NULL : calloc(1, sizeof(*keyed));

    if (!keyed)
        return;
    keyed->jobs = jobs;
    snprintf(keyed->id, sizeof(keyed->id), "%s", id);
    if (!job_start(&keyed->job, run)) {
        free(keyed);
        return;
    }
    list_append(&jobs->running, &keyed->link);
    jobs->count++;
}

void keyed_jobs_join_all(struct keyed_jobs *jobs)
{
    list_for_each (struct keyed_job, keyed, &jobs->running, link)
        reap(jobs, keyed);
}
