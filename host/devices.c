#include "host/devices.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/retry.h"
#include "host/drivers/nbd_netlink.h"
#include "host/drivers/nvme.h"
#include "host/drivers/nvme_fabrics.h"
#include "host/drivers/rnbd.h"
#include "host/drivers/rnbd_sysfs.h"
#include "host/linux/run_state.h"

enum {
    /* udev opens a disk for a moment after it appears and after each writer closes it. */
    BUSY_SECONDS = 5,
    BUSY_POLL_MS = 100,
    /* One attachment has a device for each credential that it was mapped with. */
    DEVICE_LIMIT = 16,
};

enum driver {
    DRIVER_MULTIPATH,
    DRIVER_RNBD,
    DRIVER_NVME,
    DRIVER_NBD,
};

struct device {
    enum driver driver;
    struct block_device disk;
    struct multipath multipath; /* for DRIVER_MULTIPATH */
};

static bool has_multipath_note(const char *id)
{
    return run_state_has(NOTE_MULTIPATH, id, NULL);
}

static int find_multipath(const char *id, struct multipath *multipath, struct error *error)
{
    return has_multipath_note(id) ? multipath_find(id, multipath, error) : 0;
}

/* Returns 1 and a device of a network driver, or 0. */
static int find_lowest(const char *id, const char *session_id, struct device *device,
                       struct error *error)
{
    const struct session_filter filter = {.in_session = session_id};
    struct nvme_device nvme;
    struct rnbd_device rnbd;
    int r = rnbd_find(id, filter, &rnbd, error);

    if (r > 0)
        *device = (struct device){DRIVER_RNBD, .disk = rnbd.disk};
    if (r != 0)
        return r;
    if (nvme_find(id, filter, &nvme)) {
        *device = (struct device){DRIVER_NVME, .disk = nvme.disk};
        return 1;
    }
    device->driver = DRIVER_NBD;
    return nbd_netlink_find(id, &device->disk, error);
}

static int find_topmost(const char *id, struct device *device, struct error *error)
{
    int r = find_multipath(id, &device->multipath, error);

    if (r <= 0)
        return r < 0 ? r : find_lowest(id, NULL, device, error);
    device->driver = DRIVER_MULTIPATH;
    device->disk = device->multipath.disk;
    return 1;
}

int devices_inspect(const char *id, struct mapping *mapping, struct error *error)
{
    struct device device;
    int r = find_topmost(id, &device, error);

    if (r <= 0)
        return r;
    bool has_link = device.driver == DRIVER_MULTIPATH && *device.multipath.link;
    snprintf(mapping->attachment_id, ID_SIZE, "%s", id);
    snprintf(mapping->device, sizeof(mapping->device), "%s",
             has_link ? device.multipath.link : device.disk.node);
    return block_device_size(&device.disk, &mapping->size_bytes, error) ?: 1;
}

static int resize(const char *id, const struct device *device, uint64_t bytes, struct error *error)
{
    if (device->driver == DRIVER_RNBD)
        return rnbd_resize(&device->disk, bytes, error);
    if (device->driver == DRIVER_NVME)
        return nvme_await_size(id, &device->disk, bytes, error);
    /* An NBD device under a stack grows on activation. */
    return has_multipath_note(id) ? 0 : nbd_netlink_resize(&device->disk, id, bytes, error);
}

static int grow(const json_t *attachment, const struct device *device, struct error *error)
{
    const char *id = attachment_id_of(attachment);
    uint64_t bytes = attachment_size_of(attachment), present = 0;
    int r = block_device_size(&device->disk, &present, error);

    if (r == 0 && present < bytes)
        r = resize(id, device, bytes, error);
    if (r < 0 || !has_multipath_note(id))
        return r;
    return multipath_load(id, json_text(attachment, "volume_id"), &device->disk, error);
}

int devices_grow(const json_t *attachment, struct error *error)
{
    struct device device;
    int r = find_lowest(attachment_id_of(attachment), json_text(attachment, "session_id"), &device,
                        error);

    return r > 0 ? grow(attachment, &device, error) : r;
}

static bool is_on_nbd(const struct multipath *multipath, struct block_device *path)
{
    return block_device_init_by_number(path, multipath->path) == 0 &&
           nbd_netlink_serves(path, multipath->attachment_id);
}

/* Returns 1 and the NBD device under the stack if its path has failed, or 0. */
static int find_failed_nbd(const char *id, struct block_device *disk, struct error *error)
{
    struct multipath multipath;
    int r = find_multipath(id, &multipath, error);

    return r <= 0 ? r : !multipath.is_path_active && is_on_nbd(&multipath, disk);
}

/* A new connection alone would leave the old one's IO waiting for up to 30 s more. */
static int provide_nbd(const struct attachment *attachment, struct block_device *disk,
                       struct error *error)
{
    struct block_device dead;
    int r = find_failed_nbd(attachment->id, &dead, error);
    bool replaces = r > 0;

    if (replaces)
        r = nbd_netlink_unmap(&dead, true, error);
    return r < 0 ? r : nbd_netlink_map(attachment, replaces ? &dead : NULL, disk, error);
}

static int provide_lowest(const struct mapping_request *request, struct attachment *attachment,
                          struct device *device, struct client_error *error)
{
    if (attachment->uris) {
        device->driver = DRIVER_NBD;
        return provide_nbd(attachment, &device->disk, &error->message);
    }
    if (attachment->nvme) {
        device->driver = DRIVER_NVME;
        return nvme_provide_device(request, attachment, &device->disk, &error->message);
    }
    device->driver = DRIVER_RNBD;
    return rnbd_provide_device(request, attachment, &device->disk, error);
}

int devices_provide(const struct mapping_request *request, struct attachment *attachment,
                    struct client_error *error)
{
    struct device device = {0};
    int r = provide_lowest(request, attachment, &device, error);

    if (r == 0)
        r = block_device_wait_for_node(&device.disk, &error->message);
    return r < 0 ? r : grow(attachment->document, &device, &error->message);
}

static int grow_nbd_path(const struct multipath *multipath, uint64_t bytes, struct error *error)
{
    struct block_device path;

    if (!is_on_nbd(multipath, &path))
        return error_set(error, -EAGAIN, "its NBD device has gone");
    return nbd_netlink_resize(&path, multipath->attachment_id, bytes, error);
}

/* Newer nbd drivers wait for a device's IO before they resize it, and take no disconnect meanwhile.
 * If the node died then, they would wait for ever, so the IO has to have ended before. */
static int activate_multipath(const json_t *attachment, struct error *error)
{
    uint64_t bytes = attachment_size_of(attachment);
    struct multipath multipath;
    struct block_device path;
    int r = multipath_activate(attachment_id_of(attachment), &multipath, error);

    if (r < 0 || multipath.bytes >= bytes || !is_on_nbd(&multipath, &path))
        return r;
    return multipath_grow_drained(&multipath, grow_nbd_path, bytes, error);
}

int devices_activate(const json_t *attachment, struct mapping *mapping, struct error *error)
{
    const char *id = attachment_id_of(attachment);
    int r = has_multipath_note(id) ? activate_multipath(attachment, error) : 0;

    if (r == 0)
        r = devices_inspect(id, mapping, error);
    return r == 0 ? error_set(error, -ENOENT, "it has been unmapped meanwhile") : MIN(r, 0);
}

static int remove_device(const struct device *device, bool force, struct error *error)
{
    if (device->driver == DRIVER_MULTIPATH)
        return multipath_remove(&device->multipath, force, error);
    if (device->driver == DRIVER_NVME) /* see forget() */
        return force ? 0 : block_device_require_closed(&device->disk, error);
    return (device->driver == DRIVER_RNBD ? rnbd_unmap : nbd_netlink_unmap)(&device->disk, force,
                                                                            error);
}

static int inspect_rnbd_path(const struct multipath *multipath, struct rnbd_device *device)
{
    struct block_device path;

    return block_device_init_by_number(&path, multipath->path) == 0
               ? rnbd_inspect(&path, multipath->attachment_id, device)
               : 0;
}

static bool inspect_nvme_path(const struct multipath *multipath, struct nvme_device *device)
{
    struct block_device path;

    return block_device_init_by_number(&path, multipath->path) == 0 &&
           nvme_inspect(&path, multipath->attachment_id, device);
}

bool devices_are_connected(const char *id)
{
    struct nvme_device namespace;
    struct rnbd_device device;
    struct error ignored;
    struct multipath multipath;
    struct block_device path;

    if (find_multipath(id, &multipath, &ignored) <= 0 || !multipath.is_path_active)
        return false;
    if (inspect_nvme_path(&multipath, &namespace))
        return nvme_count_paths(&namespace).live_count;
    return is_on_nbd(&multipath, &path) ||
           (inspect_rnbd_path(&multipath, &device) > 0 && device.open);
}

bool devices_are_superseded(const struct multipath *multipath, const char *session_id)
{
    struct nvme_device namespace;
    struct rnbd_device device;

    if (inspect_nvme_path(multipath, &namespace))
        return strcmp(namespace.session_id, session_id) != 0;
    return inspect_rnbd_path(multipath, &device) > 0 && !rnbd_is_in_session(&device, session_id);
}

/* The kernel refuses to unmap an RNBD device that a table holds, so none can be taken that is
 * needed. An NVMe session is handed over whole, so its other namespaces are of no use either. */
int devices_drop_superseded(const char *id, const char *session_id, struct error *error)
{
    const struct session_filter others = {.not_in_session = session_id};
    struct nvme_device namespace;
    struct rnbd_device old;
    struct multipath multipath;
    int r = find_multipath(id, &multipath, error);

    if (r <= 0 || devices_are_superseded(&multipath, session_id))
        return MIN(r, 0);
    if (nvme_find(id, others, &namespace))
        return nvme_disconnect(namespace.session_id, error);
    while ((r = rnbd_find(id, others, &old, error)) > 0) {
        r = rnbd_unmap(&old.disk, false, error);
        if (r < 0)
            break;
    }
    return r;
}

void devices_flush_unlocked(const char *id)
{
    struct error ignored;
    struct multipath multipath;

    if (find_multipath(id, &multipath, &ignored) > 0 && multipath.bytes)
        block_device_flush_busy(&multipath.disk);
}

static int take_by_force(struct device *device, bool flushes, struct error *error)
{
    /* Or the flush would queue. The name may be another stack's from then on. */
    int r = device->driver == DRIVER_MULTIPATH ? multipath_retire(&device->multipath, error) : 0;

    if (r < 0)
        return r;
    *device->multipath.link = '\0';
    if (flushes)
        block_device_flush_busy(&device->disk);
    return remove_device(device, true, error);
}

static int unmap_device(struct device *device, enum unmap_manner manner, struct error *error)
{
    struct retry retry = retry_for(BUSY_SECONDS, BUSY_POLL_MS);
    bool flushes =
        manner == UNMAP_IF_IDLE && (device->driver != DRIVER_MULTIPATH || device->multipath.bytes);
    int r;

    if (manner == UNMAP_BY_FORCE || manner == UNMAP_FENCED)
        return take_by_force(device, manner == UNMAP_BY_FORCE, error);
    if (device->driver == DRIVER_MULTIPATH && flushes && !device->multipath.is_path_active)
        return error_set(error, -EAGAIN, "it has lost its storage node, so it cannot be flushed");
    /* Each try flushes anew, since whoever had the device open may have written. */
    do {
        r = flushes ? block_device_flush_idle(&device->disk, error) : 0;
        if (r < 0)
            return r;
        r = remove_device(device, false, error);
    } while (r == -EBUSY && retry_wait(&retry));
    return r;
}

/* A namespace goes with its session's controllers, or with its detach. */
static int forget(const char *id, struct error *error)
{
    int r = nvme_release(id, error);

    if (r == 0)
        run_state_remove_all(id);
    return r;
}

int devices_unmap(const char *id, enum unmap_manner manner, struct error *error)
{
    for (int count = 0; count <= DEVICE_LIMIT; count++) {
        struct device device;
        int found = find_topmost(id, &device, error);
        int r = found > 0 ? unmap_device(&device, manner, error) : found;
        if (r < 0)
            return r;
        /* An attachment has one NBD device, which is found for as long as a program holds it. */
        if (!found || device.driver == DRIVER_NBD || device.driver == DRIVER_NVME)
            return forget(id, error) ?: count + found;
    }
    return error_set(error, -EIO, "devices of %s keep appearing", id);
}

int devices_discard(const char *id, struct error *error)
{
    struct device device;
    int r = find_topmost(id, &device, error);

    if (r > 0 && device.driver == DRIVER_MULTIPATH)
        r = remove_device(&device, false, error) ?: find_lowest(id, NULL, &device, error);
    if (r > 0)
        r = remove_device(&device, false, error);
    return r ?: forget(id, error);
}
