#include "host/devices.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/retry.h"
#include "host/drivers/driver.h"
#include "host/linux/run_state.h"

enum {
    /* udev opens a disk for a moment after it appears and after each writer closes it. */
    BUSY_SECONDS = 5,
    BUSY_POLL_MS = 100,
    /* An attachment has a device for each RNBD credential that it was mapped with. */
    DEVICE_LIMIT = 16,
};

/* The device that an attachment's users open: its multipath device, or else the driver's. */
struct top_device {
    const struct device_driver *driver; /* NULL for a multipath device */
    struct block_device disk;
    struct multipath multipath;
};

/* Returns 1 and the device, or 0. */
static int find_top(const char *id, struct top_device *top, struct error *error)
{
    struct multipath multipath;
    struct device device;
    int r = multipath_find_if_wanted(id, &multipath, error);

    if (r > 0)
        *top = (struct top_device){.disk = multipath.disk, .multipath = multipath};
    if (r != 0)
        return r;
    r = device_find(id, (struct session_filter){0}, &device, error);
    if (r > 0)
        *top = (struct top_device){device.driver, .disk = device.disk};
    return r;
}

int devices_inspect(const char *id, struct mapping *mapping, struct error *error)
{
    struct top_device top;
    int r = find_top(id, &top, error);

    if (r <= 0)
        return r;
    snprintf(mapping->attachment_id, ID_SIZE, "%s", id);
    snprintf(mapping->device, sizeof(mapping->device), "%s",
             *top.multipath.link ? top.multipath.link : top.disk.node);
    return block_device_size(&top.disk, &mapping->size_bytes, error) ?: 1;
}

/* A resize that needs a drain is left to activate_multipath(), which runs without the lock. */
static int grow(const json_t *attachment, const struct device *device, struct error *error)
{
    const struct device_driver *driver = device->driver;
    const char *id = attachment_id_of(attachment);
    uint64_t bytes = attachment_size_of(attachment), present = 0;
    bool has_multipath = multipath_is_wanted(id);
    int r = block_device_size(&device->disk, &present, error);

    if (r == 0 && present < bytes && !(has_multipath && driver->resize_needs_drain))
        r = driver->resize(&device->disk, id, bytes, error);
    if (r < 0 || !has_multipath)
        return r;
    return multipath_load(id, json_text(attachment, "volume_id"), &device->disk,
                          driver->multipath_mode, error);
}

int devices_grow(const json_t *attachment, struct error *error)
{
    const struct session_filter current = {.in_session = json_text(attachment, "session_id")};
    struct device device;
    int r = device_find(attachment_id_of(attachment), current, &device, error);

    return r > 0 ? grow(attachment, &device, error) : r;
}

int devices_provide(const struct mapping_request *request, struct attachment *attachment,
                    struct client_error *error)
{
    struct device device = {.driver = attachment->protocol->driver};
    int r = device.driver->map(request, attachment, &device.disk, error);

    if (r == 0)
        r = block_device_wait_for_node(&device.disk, &error->message);
    return r < 0 ? r : grow(attachment->document, &device, &error->message);
}

static int grow_path(const struct multipath *multipath, uint64_t bytes, struct error *error)
{
    struct device path;

    if (!device_under_multipath(multipath, &path))
        return error_set(error, -EAGAIN, "the device under its dm-multipath device has gone");
    return path.driver->resize(&path.disk, multipath->attachment_id, bytes, error);
}

static int activate_multipath(const json_t *attachment, struct error *error)
{
    uint64_t bytes = attachment_size_of(attachment);
    struct multipath multipath;
    struct device path;
    int r = multipath_activate(attachment_id_of(attachment), &multipath, error);

    if (r < 0 || multipath.bytes >= bytes || !device_under_multipath(&multipath, &path) ||
        !path.driver->resize_needs_drain)
        return r;
    return multipath_grow_drained(&multipath, path.driver->multipath_mode, grow_path, bytes, error);
}

int devices_activate(const json_t *attachment, struct mapping *mapping, struct error *error)
{
    const char *id = attachment_id_of(attachment);
    int r = multipath_is_wanted(id) ? activate_multipath(attachment, error) : 0;

    if (r == 0)
        r = devices_inspect(id, mapping, error);
    return r == 0 ? error_set(error, -ENOENT, "it has been unmapped meanwhile") : MIN(r, 0);
}

bool devices_are_connected(const char *id)
{
    struct multipath multipath;
    struct error ignored;
    struct device path;

    return multipath_find_if_wanted(id, &multipath, &ignored) > 0 && multipath.is_path_active &&
           device_under_multipath(&multipath, &path) && path.driver->is_connected(&path);
}

bool devices_are_superseded(const struct multipath *multipath, const char *session_id)
{
    struct device path;

    return device_under_multipath(multipath, &path) && !path.driver->hides_session &&
           device_passes(&path, (struct session_filter){.not_in_session = session_id});
}

int devices_drop_superseded(const char *id, const char *session_id, struct error *error)
{
    struct multipath multipath;
    int r = multipath_find_if_wanted(id, &multipath, error);

    if (r <= 0 || devices_are_superseded(&multipath, session_id))
        return MIN(r, 0);
    for_each_driver (driver) {
        r = driver->drop_superseded ? driver->drop_superseded(id, session_id, error) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

void devices_flush_unlocked(const char *id)
{
    struct multipath multipath;
    struct error ignored;

    if (multipath_find_if_wanted(id, &multipath, &ignored) > 0 && multipath.bytes)
        block_device_flush_busy(&multipath.disk);
}

static bool is_multipath(const struct top_device *top)
{
    return !top->driver;
}

static int remove_device(const struct top_device *top, bool force, struct error *error)
{
    return is_multipath(top) ? multipath_remove(&top->multipath, force, error)
                             : top->driver->unmap(&top->disk, force, error);
}

static int remove_by_force(struct top_device *top, bool flushes, struct error *error)
{
    /* Retire it first, or the flush would queue. From then on, its link may be another device's. */
    int r = is_multipath(top) ? multipath_retire(&top->multipath, error) : 0;

    if (r < 0)
        return r;
    *top->multipath.link = '\0';
    if (flushes)
        block_device_flush_busy(&top->disk);
    return remove_device(top, true, error);
}

static int unmap_device(struct top_device *top, enum unmap_manner manner, struct error *error)
{
    struct retry retry = retry_for(BUSY_SECONDS, BUSY_POLL_MS);
    bool flushes = manner == UNMAP_IF_IDLE && (!is_multipath(top) || top->multipath.bytes);
    int r;

    if (manner == UNMAP_BY_FORCE || manner == UNMAP_FENCED)
        return remove_by_force(top, manner == UNMAP_BY_FORCE, error);
    if (is_multipath(top) && flushes && !top->multipath.is_path_active)
        return error_set(error, -EAGAIN, "it has lost its storage node, so it cannot be flushed");
    /* Each try flushes again, since the program that had the device open may have written. */
    do {
        r = flushes ? block_device_flush_idle(&top->disk, error) : 0;
        if (r < 0)
            return r;
        r = remove_device(top, false, error);
    } while (r == -EBUSY && retry_wait(&retry));
    return r;
}

/* Frees what the attachment still has on this host once its devices are unmapped. */
static int release(const char *id, struct error *error)
{
    for_each_driver (driver) {
        int r = driver->release ? driver->release(id, error) : 0;
        if (r < 0)
            return r;
    }
    run_state_remove_all(id);
    return 0;
}

int devices_unmap(const char *id, enum unmap_manner manner, struct error *error)
{
    for (int count = 0; count <= DEVICE_LIMIT; count++) {
        struct top_device top;
        int found = find_top(id, &top, error);
        int r = found > 0 ? unmap_device(&top, manner, error) : found;
        if (r < 0)
            return r;
        if (!found || (!is_multipath(&top) && top.driver->lingers_after_unmap))
            return release(id, error) ?: count + found;
    }
    return error_set(error, -EIO, "devices of %s keep appearing", id);
}

void devices_await_removal(const char *id)
{
    for_each_driver (driver) {
        if (driver->await_removal)
            driver->await_removal(id);
    }
}

int devices_discard(const char *id, struct error *error)
{
    struct multipath multipath;
    struct device device;
    int r = multipath_find_if_wanted(id, &multipath, error);

    if (r > 0)
        r = multipath_remove(&multipath, false, error);
    if (r < 0)
        return r;
    r = device_find(id, (struct session_filter){0}, &device, error);
    if (r > 0)
        r = device.driver->unmap(&device.disk, false, error);
    return r ?: release(id, error);
}
