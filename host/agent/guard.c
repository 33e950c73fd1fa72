#include "host/agent/guard.h"

#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "host/agent/reconnector.h"
#include "host/kernel_nbd.h"
#include "host/nvme.h"

enum {
    /* A path that fails again at once has not come back, or its IO could wait for ever. */
    SETTLE_MS = 2000,
    /* Over NBD, IO that keeps failing looks like one outage after another. */
    NBD_SAME_OUTAGE_MS = 60 * 1000,
    DOUBT_MS = 3000,
    REOPEN_PAUSE_MS = 1000,
    /* Each try makes the kernel log an error, so only IO that waits is worth hurrying for. */
    UNHURRIED_PAUSE_MS = 5000,
};

static int reopen(struct job *job)
{
    return rnbd_reopen(&CONTAINER_OF(job, struct guard, job)->device, &job->error.message);
}

static int cut(struct job *job)
{
    const struct guard *guard = CONTAINER_OF(job, struct guard, job);

    return kernel_nbd_cut(&guard->device.disk, guard->attachment_id, &job->error.message);
}

bool guard_is_idle(struct guard *guard)
{
    struct job *job = &guard->job;

    if (job_has_ended(job)) {
        job_report(job, job->run == cut ? "disconnect" : "reopen", guard->device.disk.node);
        guard->has_cut = job->run == cut && job->result == 0;
        guard->is_refused |=
            job->result == -ENOENT || job->result == -EREMOTEIO || job->result == -EROFS;
    }
    return !job->is_running;
}

/* New IO on a lost connection fails, and so fails the path. Only what it had already would hang. */
static void settle_doubt(struct guard *guard, const struct stack *stack, const struct disk *path)
{
    uint64_t progress, now_ms = monotonic_ms();
    bool is_busy = disk_is_busy(path, &progress);

    if (!guard->progress_ms) {
        guard->progress = progress;
        guard->progress_ms = now_ms;
    }
    bool is_stuck = is_busy && progress == guard->progress;
    if (is_stuck && now_ms - guard->progress_ms < DOUBT_MS)
        return;
    if (is_stuck)
        stack_set_path_active(stack, false);
    guard->is_in_doubt = false;
    guard->progress_ms = 0;
}

/* The driver gives back the IO of a lost connection only when the device is disconnected. */
static void mend_nbd(struct guard *guard, const struct stack *stack, const struct disk *path)
{
    if (guard->is_in_doubt)
        settle_doubt(guard, stack, path);
    if (stack->is_path_active || strcmp(path->node, guard->device.disk.node) != 0)
        guard->has_cut = false;
    if (!stack->is_path_active && !guard->has_cut && job_is_due(&guard->job, REOPEN_PAUSE_MS)) {
        guard->device.disk = *path;
        job_start(&guard->job, cut);
    }
}

/* After a reconnect the kernel tries to open the device once, and keeps a refusal to itself. */
static void mend_rnbd(struct guard *guard, const struct stack *stack,
                      const struct rnbd_device *device)
{
    struct rnbd_paths paths;

    rnbd_find_paths(device->session_name, &paths);
    for (unsigned i = 0; i < paths.lost_count; i++)
        reconnector_try(paths.lost[i],
                        stack->is_queueing && !paths.connected_count ? 0 : UNHURRIED_PAUSE_MS);
    if (device->open) {
        guard->is_refused = false;
        if (!stack->is_path_active)
            stack_set_path_active(stack, true);
    } else if (paths.connected_count &&
               job_is_due(&guard->job, guard->is_refused ? UNHURRIED_PAUSE_MS : REOPEN_PAUSE_MS)) {
        guard->device = *device;
        job_start(&guard->job, reopen);
    }
}

/* The kernel reconnects by itself. Returns whether it has a way to the node. */
static bool mend_nvme(struct guard *guard, const struct stack *stack,
                      const struct nvme_device *device, const struct guard_order *order)
{
    struct nvme_paths paths = nvme_count_paths(device);

    guard->nvme_paths = paths.count;
    if (paths.live_count && !stack->is_path_active && !order->is_superseded)
        stack_set_path_active(stack, true);
    return paths.live_count;
}

static void time_outage(struct guard *guard, bool is_sound, bool is_nbd, const char *volume)
{
    uint64_t now_ms = monotonic_ms(), calm_ms = now_ms - guard->last_trouble_ms;

    if (!is_sound && !guard->is_in_outage) {
        if (!is_nbd || !guard->outage_began_ms || calm_ms >= NBD_SAME_OUTAGE_MS)
            guard->outage_began_ms = now_ms;
        guard->is_in_outage = true;
        log_warning("%s has lost its storage node", volume);
    }
    if (!is_sound) {
        guard->last_trouble_ms = now_ms;
    } else if (guard->is_in_outage && calm_ms >= SETTLE_MS) {
        guard->is_in_outage = false;
        log_info("%s is back", volume);
    }
}

/* NULL if IO is to queue. */
static const char *reason_to_fail(const struct guard *guard, const struct guard_order *order)
{
    uint64_t waited_ms = guard->is_in_outage ? guard->last_trouble_ms - guard->outage_began_ms : 0;

    if (order->has_failed)
        return "the volume has failed";
    if (guard->is_refused)
        return "the storage node refuses to open it";
    return waited_ms >= order->queue_limit_ms ? "an outage may last no longer than --queue-limit"
                                              : NULL;
}

bool guard_check(struct guard *guard, const struct stack *stack, const struct guard_order *order)
{
    struct nvme_device namespace;
    struct rnbd_device device;
    struct disk path;
    bool has_path = disk_init_by_number(&path, stack->path) == 0;
    bool is_rnbd = has_path && rnbd_inspect(&path, stack->attachment_id, &device) > 0;
    bool is_nbd = has_path && !is_rnbd && kernel_nbd_serves(&path, stack->attachment_id);
    bool is_nvme = has_path && nvme_inspect(&path, stack->attachment_id, &namespace);
    bool has_live_nvme = is_nvme && mend_nvme(guard, stack, &namespace, order);
    bool is_sound = stack->is_path_active && (is_nbd || has_live_nvme || (is_rnbd && device.open));

    guard_is_idle(guard);
    if (is_rnbd && !order->is_superseded)
        mend_rnbd(guard, stack, &device);
    if (is_nbd)
        mend_nbd(guard, stack, &path);
    time_outage(guard, is_sound, is_nbd, order->volume);
    const char *reason = reason_to_fail(guard, order);
    if (stack->is_queueing != !reason && stack_set_queueing(stack, !reason) == 0 && reason)
        log_warning("%s does not queue IO any more: %s", order->volume, reason);
    return !is_rnbd && !is_nvme && !is_sound;
}

void guard_forget(struct guard *guard)
{
    if (guard_is_idle(guard))
        *guard = (struct guard){guard->attachment_id, .is_in_doubt = true};
}
