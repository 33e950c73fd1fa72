#include "api/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/id.h"

struct job {
    struct crew *crew;
    char id[ID_SIZE];
    pthread_t thread;
    atomic_bool has_ended;
    struct list link;
};

void crew_init(struct crew *crew, void (*work)(void *, const char *), void *context, size_t most)
{
    *crew = (struct crew){.work = work, .context = context, .most = most};
    list_init(&crew->jobs);
}

static void *run(void *argument)
{
    struct job *job = argument;

    job->crew->work(job->crew->context, job->id);
    job->has_ended = true;
    return NULL;
}

static void reap(struct crew *crew, struct job *job)
{
    pthread_join(job->thread, NULL);
    list_remove(&job->link);
    crew->count--;
    free(job);
}

static bool is_at_work_on(struct crew *crew, const char *id)
{
    list_for_each (struct job, job, &crew->jobs, link) {
        if (job->has_ended)
            reap(crew, job);
        else if (strcmp(job->id, id) == 0)
            return true;
    }
    return false;
}

void crew_hire(struct crew *crew, const char *id)
{
    struct job *job =
        is_at_work_on(crew, id) || crew->count == crew->most ? NULL : calloc(1, sizeof(*job));

    if (!job)
        return;
    job->crew = crew;
    snprintf(job->id, sizeof(job->id), "%s", id);
    if (pthread_create(&job->thread, NULL, run, job)) {
        free(job);
        return;
    }
    list_append(&crew->jobs, &job->link);
    crew->count++;
}

void crew_dismiss(struct crew *crew)
{
    list_for_each (struct job, job, &crew->jobs, link)
        reap(crew, job);
}
