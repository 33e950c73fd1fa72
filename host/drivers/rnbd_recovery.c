#include "host/drivers/rnbd_recovery.h"

#include <stdio.h>
#include <string.h>

#include "common/job.h"
#include "common/list.h"
#include "host/drivers/rnbd_sysfs.h"

enum {
    FORGET_MS = 60 * 1000
};

struct lost_path {
    struct list link;
    struct job job;
    char directory[RNBD_PATH_SIZE];
};

static struct list lost_paths = {&lost_paths, &lost_paths};

static int reconnect(struct job *job)
{
    return rnbd_reconnect(CONTAINER_OF(job, struct lost_path, job)->directory);
}

static struct lost_path *find_or_add(const char *directory)
{
    list_for_each (struct lost_path, path, &lost_paths, link) {
        if (strcmp(path->directory, directory) == 0)
            return path;
    }
    struct lost_path *added = calloc(1, sizeof(*added));
    if (added) {
        snprintf(added->directory, sizeof(added->directory), "%s", directory);
        list_append(&lost_paths, &added->link);
    }
    return added;
}

void reconnector_try(const char *path, uint64_t pause_ms)
{
    struct lost_path *lost = find_or_add(path);

    if (lost && job_is_due(&lost->job, pause_ms))
        job_start(&lost->job, reconnect);
}

void reconnector_tidy(void)
{
    list_for_each (struct lost_path, path, &lost_paths, link) {
        if (!job_has_ended(&path->job) && job_is_due(&path->job, FORGET_MS)) {
            list_remove(&path->link);
            free(path);
        }
    }
}
