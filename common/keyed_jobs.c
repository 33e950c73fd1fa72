#include "common/keyed_jobs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/id.h"

struct job {
    struct keyed_jobs *jobs;
    char id[ID_SIZE];
    pthread_t thread;
    atomic_bool has_ended;
    struct list link;
};

void keyed_jobs_init(struct keyed_jobs *jobs, void (*work)(void *, const char *), void *context,
                     size_t most)
{
    *jobs = (struct keyed_jobs){.work = work, .context = context, .most = most};
    list_init(&jobs->running);
}

static void *run(void *argument)
{
    struct job *job = argument;

    job->jobs->work(job->jobs->context, job->id);
    job->has_ended = true;
    return NULL;
}

static void reap(struct keyed_jobs *jobs, struct job *job)
{
    pthread_join(job->thread, NULL);
    list_remove(&job->link);
    jobs->count--;
    free(job);
}

static bool is_at_work_on(struct keyed_jobs *jobs, const char *id)
{
    list_for_each (struct job, job, &jobs->running, link) {
        if (job->has_ended)
            reap(jobs, job);
        else if (strcmp(job->id, id) == 0)
            return true;
    }
    return false;
}

void keyed_jobs_start(struct keyed_jobs *jobs, const char *id)
{
    struct job *job =
        is_at_work_on(jobs, id) || jobs->count == jobs->most ? NULL : calloc(1, sizeof(*job));

    if (!job)
        return;
    job->jobs = jobs;
    snprintf(job->id, sizeof(job->id), "%s", id);
    if (pthread_create(&job->thread, NULL, run, job)) {
        free(job);
        return;
    }
    list_append(&jobs->running, &job->link);
    jobs->count++;
}

void keyed_jobs_join_all(struct keyed_jobs *jobs)
{
    list_for_each (struct job, job, &jobs->running, link)
        reap(jobs, job);
}
