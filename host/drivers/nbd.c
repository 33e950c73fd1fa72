/* The driver for NBD. The kernel gets one connection for each device, and never makes another. */
#include <string.h>

#include "common/clock.h"
#include "host/drivers/nbd_connect.h"
#include "host/drivers/nbd_netlink.h"
#include "host/drivers/path_recovery.h"
#include "host/drivers/paths.h"

enum {
    /* How long IO may make no progress before a connection that is in doubt counts as lost. */
    STUCK_MS = 3000,
};

/* Receives the kernel's reports of lost connections. NULL until the module is loaded. */
static struct nl_sock *loss_reports;

static bool has_details(const struct attachment *attachment)
{
    return json_unpack_ex((json_t *)attachment->details, NULL, JSON_VALIDATE_ONLY,
                          "{s:s, s:o, s:{s:s, s:s}}", "uri", "uris", "tls", "username",
                          "key") == 0 &&
           *json_text(attachment->details, "export_name");
}

static void describe(const struct mapping_request *request, const struct attachment *attachment,
                     void (*print)(const char *line))
{
    const char *uri = json_text(attachment->details, "uri");

    if (nbd_uri_needs_tls(uri))
        mapping_warn(request, "this URI needs the attachment's TLS key, which --json shows");
    print(uri);
}

static int require(UNUSED const struct host_protocol *protocol, struct error *error)
{
    return nbd_netlink_require(error);
}

static int find(const char *id, UNUSED struct session_filter filter, struct device *device,
                struct error *error)
{
    *device = (struct device){0};
    return nbd_netlink_find(id, NULL, &device->disk, error);
}

static bool inspect(const struct block_device *disk, const char *id, struct device *device)
{
    *device = (struct device){.disk = *disk};
    return nbd_netlink_serves(disk, id);
}

/* sysfs does not show whether a device is connected. A loss fails the multipath device's path. */
static bool is_connected(UNUSED const struct device *device)
{
    return true;
}

/* Returns 1 and the device under the attachment's multipath device if that path has failed, or 0.
 */
static int find_failed(const char *id, struct device *device, struct error *error)
{
    struct multipath multipath;
    int r = multipath_find_if_wanted(id, &multipath, error);

    return r <= 0 ? r : !multipath.is_path_active && device_under_multipath(&multipath, device);
}

/* A failed path is replaced by a new device. Giving the old device a new connection would leave the
 * IO of the lost connection waiting for up to 30 s more. */
static int map(UNUSED const struct mapping_request *request, struct attachment *attachment,
               struct block_device *disk, struct client_error *error)
{
    struct device dead;
    int r = find_failed(attachment->id, &dead, &error->message);
    bool replaces = r > 0;

    if (replaces)
        r = nbd_netlink_unmap(&dead.disk, true, &error->message);
    if (r < 0)
        return r;
    return nbd_netlink_map(attachment, replaces ? &dead.disk : NULL, disk, &error->message);
}

/* New IO on a lost connection fails, and that fails the path. Only IO that was already in flight
 * would hang, so this fails the path if such IO makes no progress. */
static void check_for_missed_loss(struct path_recovery *recovery, const struct multipath *multipath,
                                  const struct block_device *disk)
{
    uint64_t progress, now_ms = monotonic_ms();
    bool is_busy = block_device_is_busy(disk, &progress);

    if (!recovery->progress_ms) {
        recovery->progress = progress;
        recovery->progress_ms = now_ms;
    }
    bool is_stuck = is_busy && progress == recovery->progress;
    if (is_stuck && now_ms - recovery->progress_ms < STUCK_MS)
        return;
    if (is_stuck)
        multipath_set_path_active(multipath, false);
    recovery->may_have_missed_loss = false;
    recovery->progress_ms = 0;
}

static int disconnect(struct job *job)
{
    const struct path_recovery *recovery = CONTAINER_OF(job, struct path_recovery, job);

    return nbd_netlink_disconnect(&recovery->device.disk, recovery->attachment_id, &job->error);
}

/* The kernel gives back the IO of a lost connection only when the device is disconnected. So each
 * device whose path has failed is disconnected, once. */
static bool recover(struct path_recovery *recovery, const struct multipath *multipath,
                    const struct device *device, UNUSED bool is_superseded)
{
    if (recovery->may_have_missed_loss)
        check_for_missed_loss(recovery, multipath, &device->disk);
    if (multipath->is_path_active || strcmp(device->disk.node, recovery->device.disk.node) != 0)
        recovery->has_succeeded = false;
    if (!multipath->is_path_active && !recovery->has_succeeded)
        path_recovery_start(recovery, device, "disconnect", disconnect, RECOVERY_PAUSE_MS);
    return is_connected(device);
}

static bool tick(void (*on_loss)(void *context, const struct block_device *disk), void *context)
{
    struct block_device lost;
    int r;

    if (!loss_reports && nbd_netlink_watch(&loss_reports) < 0)
        return true;
    while ((r = nbd_netlink_next_loss(loss_reports, &lost)) > 0)
        on_loss(context, &lost);
    return r == 0;
}

static void stand_by(void)
{
    nbd_netlink_unwatch(&loss_reports);
}

const struct device_driver nbd_driver = {
    .details_key = "nbd",
    .works_without_host = true,
    /* All devices compete for the kernel's device numbers. */
    .lock_group = "nbd",
    .hides_session = true,
    /* For as long as a program has it open. */
    .lingers_after_unmap = true,
    /* Newer kernels wait for a device's IO before they resize it, and accept no disconnect
     * meanwhile. If the node died then, they would wait for ever. */
    .resize_needs_drain = true,
    .cannot_reconnect = true,
    /* IO that keeps failing looks like one outage after another. */
    .outage_gap_ms = 60 * 1000,
    /* In request mode, dm-multipath would call this driver, which sleeps, where nothing may sleep.
     */
    .multipath_mode = MULTIPATH_BIO_UNMERGED,
    .paths = &nbd_path_operations,

    .has_details = has_details,
    .describe = describe,
    .require = require,
    .find = find,
    .inspect = inspect,
    .is_connected = is_connected,
    .map = map,
    .resize = nbd_netlink_resize,
    .unmap = nbd_netlink_unmap,
    .recover = recover,
    .tick = tick,
    .stand_by = stand_by,
};
