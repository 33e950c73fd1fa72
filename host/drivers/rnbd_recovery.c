#include "host/drivers/rnbd_recovery.h"

#include <stdio.h>
#include <string.h>

#include "common/list.h"
#include "host/drivers/rnbd_sysfs.h"

enum {
    /* Each try makes the kernel log an error, so tries come faster only while IO is waiting. */
    UNHURRIED_PAUSE_MS = 5000,
    FORGET_MS = 60 * 1000,
};

/* Each lost path has its own job, since a try blocks for half a minute if the server is silent. */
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

static void try_path(const char *path, uint64_t pause_ms)
{
    struct lost_path *lost = find_or_add(path);

    if (lost && job_is_due(&lost->job, pause_ms))
        job_start(&lost->job, reconnect);
}

static int reopen(struct job *job)
{
    return rnbd_reopen(&CONTAINER_OF(job, struct path_recovery, job)->device, &job->error);
}

/* After a reconnect the kernel tries only once to open the device, and does not report a refusal.
 */
bool rnbd_recover(struct path_recovery *recovery, const struct multipath *multipath,
                  const struct device *device, bool is_superseded)
{
    struct rnbd_paths paths;

    if (is_superseded)
        return !device->is_closed;
    rnbd_find_paths(device->session, &paths);
    for (unsigned i = 0; i < paths.lost_count; i++)
        try_path(paths.lost[i],
                 multipath->is_queueing && !paths.connected_count ? 0 : UNHURRIED_PAUSE_MS);
    if (!device->is_closed) {
        recovery->is_refused = false;
        if (!multipath->is_path_active)
            multipath_set_path_active(multipath, true);
    } else if (paths.connected_count) {
        path_recovery_start(recovery, device, "reopen", reopen,
                            recovery->is_refused ? UNHURRIED_PAUSE_MS : RECOVERY_PAUSE_MS);
    }
    return !device->is_closed;
}

/* Collects the tries that have ended, and forgets paths that have not been tried for a while. */
bool rnbd_tick(UNUSED void (*on_loss)(void *context, const struct block_device *disk),
               UNUSED void *context)
{
    list_for_each (struct lost_path, path, &lost_paths, link) {
        if (!job_has_ended(&path->job) && job_is_due(&path->job, FORGET_MS)) {
            list_remove(&path->link);
            free(path);
        }
    }
    return true;
}
