#include "host/devices.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/retry.h"
#include "host/kernel_nbd.h"
#include "host/nvme.h"
#include "host/nvme_mapping.h"
#include "host/rnbd.h"
#include "host/rnbd_mapping.h"
#include "host/run_state.h"

enum {
    /* udev opens a disk for a moment after it appears and after each writer closes it. */
    BUSY_SECONDS = 5,
    BUSY_POLL_MS = 100,
    /* One attachment has a device for each credential that it was mapped with. */
    DEVICE_LIMIT = 16,
};

enum driver {
    DRIVER_STACK,
    DRIVER_RNBD,
    DRIVER_NVME,
    DRIVER_NBD,
};

struct device {
    enum driver driver;
    struct disk disk;
    struct stack stack; /* for DRIVER_STACK */
};

static bool is_stacked(const char *id)
{
    return run_state_has(NOTE_STACKED, id, NULL);
}

static int find_stack(const char *id, struct stack *stack, struct error *error)
{
    return is_stacked(id) ? stack_find(id, stack, error) : 0;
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
    return kernel_nbd_find(id, &device->disk, error);
}

static int find_topmost(const char *id, struct device *device, struct error *error)
{
    int r = find_stack(id, &device->stack, error);

    if (r <= 0)
        return r < 0 ? r : find_lowest(id, NULL, device, error);
    device->driver = DRIVER_STACK;
    device->disk = device->stack.disk;
    return 1;
}

int devices_inspect(const char *id, struct mapping *mapping, struct error *error)
{
    struct device device;
    int r = find_topmost(id, &device, error);

    if (r <= 0)
        return r;
    bool has_link = device.driver == DRIVER_STACK && *device.stack.link;
    snprintf(mapping->attachment_id, ID_SIZE, "%s", id);
    snprintf(mapping->device, sizeof(mapping->device), "%s",
             has_link ? device.stack.link : device.disk.node);
    return disk_size(&device.disk, &mapping->size_bytes, error) ?: 1;
}

static int resize(const char *id, const struct device *device, uint64_t bytes, struct error *error)
{
    if (device->driver == DRIVER_RNBD)
        return rnbd_resize(&device->disk, bytes, error);
    if (device->driver == DRIVER_NVME)
        return nvme_await_size(id, &device->disk, bytes, error);
    /* An NBD device under a stack grows on activation. */
    return is_stacked(id) ? 0 : kernel_nbd_resize(&device->disk, id, bytes, error);
}

static int grow(const json_t *attachment, const struct device *device, struct error *error)
{
    const char *id = attachment_id_of(attachment);
    uint64_t bytes = attachment_size_of(attachment), present = 0;
    int r = disk_size(&device->disk, &present, error);

    if (r == 0 && present < bytes)
        r = resize(id, device, bytes, error);
    if (r < 0 || !is_stacked(id))
        return r;
    return stack_load(id, json_text(attachment, "volume_id"), &device->disk, error);
}

int devices_grow(const json_t *attachment, struct error *error)
{
    struct device device;
    int r = find_lowest(attachment_id_of(attachment), json_text(attachment, "session_id"), &device,
                        error);

    return r > 0 ? grow(attachment, &device, error) : r;
}

static bool is_on_nbd(const struct stack *stack, struct disk *path)
{
    return disk_init_by_number(path, stack->path) == 0 &&
           kernel_nbd_serves(path, stack->attachment_id);
}

/* Returns 1 and the NBD device under the stack if its path has failed, or 0. */
static int find_failed_nbd(const char *id, struct disk *disk, struct error *error)
{
    struct stack stack;
    int r = find_stack(id, &stack, error);

    return r <= 0 ? r : !stack.is_path_active && is_on_nbd(&stack, disk);
}

/* A new connection alone would leave the old one's IO waiting for up to 30 s more. */
static int provide_nbd(const struct attachment *attachment, struct disk *disk, struct error *error)
{
    struct disk dead;
    int r = find_failed_nbd(attachment->id, &dead, error);
    bool replaces = r > 0;

    if (replaces)
        r = kernel_nbd_unmap(&dead, true, error);
    return r < 0 ? r : kernel_nbd_map(attachment, replaces ? &dead : NULL, disk, error);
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
        r = disk_wait_for_node(&device.disk, &error->message);
    return r < 0 ? r : grow(attachment->document, &device, &error->message);
}

static int grow_nbd_path(const struct stack *stack, uint64_t bytes, struct error *error)
{
    struct disk path;

    if (!is_on_nbd(stack, &path))
        return error_set(error, -EAGAIN, "its NBD device has gone");
    return kernel_nbd_resize(&path, stack->attachment_id, bytes, error);
}

/* Newer nbd drivers wait for a device's IO before they resize it, and take no disconnect meanwhile.
 * If the node died then, they would wait for ever, so the IO has to have ended before. */
static int activate_stack(const json_t *attachment, struct error *error)
{
    uint64_t bytes = attachment_size_of(attachment);
    struct stack stack;
    struct disk path;
    int r = stack_activate(attachment_id_of(attachment), &stack, error);

    if (r < 0 || stack.bytes >= bytes || !is_on_nbd(&stack, &path))
        return r;
    return stack_grow_drained(&stack, grow_nbd_path, bytes, error);
}

int devices_activate(const json_t *attachment, struct mapping *mapping, struct error *error)
{
    const char *id = attachment_id_of(attachment);
    int r = is_stacked(id) ? activate_stack(attachment, error) : 0;

    if (r == 0)
        r = devices_inspect(id, mapping, error);
    return r == 0 ? error_set(error, -ENOENT, "it has been unmapped meanwhile") : MIN(r, 0);
}

static int remove_device(const struct device *device, bool force, struct error *error)
{
    if (device->driver == DRIVER_STACK)
        return stack_remove(&device->stack, force, error);
    if (device->driver == DRIVER_NVME) /* see forget() */
        return force ? 0 : disk_require_closed(&device->disk, error);
    return (device->driver == DRIVER_RNBD ? rnbd_unmap : kernel_nbd_unmap)(&device->disk, force,
                                                                           error);
}

static int inspect_rnbd_path(const struct stack *stack, struct rnbd_device *device)
{
    struct disk path;

    return disk_init_by_number(&path, stack->path) == 0
               ? rnbd_inspect(&path, stack->attachment_id, device)
               : 0;
}

static bool inspect_nvme_path(const struct stack *stack, struct nvme_device *device)
{
    struct disk path;

    return disk_init_by_number(&path, stack->path) == 0 &&
           nvme_inspect(&path, stack->attachment_id, device);
}

bool devices_are_connected(const char *id)
{
    struct nvme_device namespace;
    struct rnbd_device device;
    struct error ignored;
    struct stack stack;
    struct disk path;

    if (find_stack(id, &stack, &ignored) <= 0 || !stack.is_path_active)
        return false;
    if (inspect_nvme_path(&stack, &namespace))
        return nvme_count_paths(&namespace).live_count;
    return is_on_nbd(&stack, &path) || (inspect_rnbd_path(&stack, &device) > 0 && device.open);
}

bool devices_are_superseded(const struct stack *stack, const char *session_id)
{
    struct nvme_device namespace;
    struct rnbd_device device;

    if (inspect_nvme_path(stack, &namespace))
        return strcmp(namespace.session_id, session_id) != 0;
    return inspect_rnbd_path(stack, &device) > 0 && !rnbd_is_in_session(&device, session_id);
}

/* The kernel refuses to unmap an RNBD device that a table holds, so none can be taken that is
 * needed. An NVMe session is handed over whole, so its other namespaces are of no use either. */
int devices_drop_superseded(const char *id, const char *session_id, struct error *error)
{
    const struct session_filter others = {.not_in_session = session_id};
    struct nvme_device namespace;
    struct rnbd_device old;
    struct stack stack;
    int r = find_stack(id, &stack, error);

    if (r <= 0 || devices_are_superseded(&stack, session_id))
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

void devices_flush_ahead(const char *id)
{
    struct error ignored;
    struct stack stack;

    if (find_stack(id, &stack, &ignored) > 0 && stack.bytes)
        disk_flush_busy(&stack.disk);
}

static int take_by_force(struct device *device, bool flushes, struct error *error)
{
    /* Or the flush would queue. The name may be another stack's from then on. */
    int r = device->driver == DRIVER_STACK ? stack_set_aside(&device->stack, error) : 0;

    if (r < 0)
        return r;
    *device->stack.link = '\0';
    if (flushes)
        disk_flush_busy(&device->disk);
    return remove_device(device, true, error);
}

static int unmap_device(struct device *device, enum unmap_manner manner, struct error *error)
{
    struct retry patience = retry_for(BUSY_SECONDS, BUSY_POLL_MS);
    bool flushes =
        manner == UNMAP_IF_IDLE && (device->driver != DRIVER_STACK || device->stack.bytes);
    int r;

    if (manner == UNMAP_BY_FORCE || manner == UNMAP_FENCED)
        return take_by_force(device, manner == UNMAP_BY_FORCE, error);
    if (device->driver == DRIVER_STACK && flushes && !device->stack.is_path_active)
        return error_set(error, -EAGAIN, "it has lost its storage node, so it cannot be flushed");
    /* Each try flushes anew, since whoever had the device open may have written. */
    do {
        r = flushes ? disk_flush_idle(&device->disk, error) : 0;
        if (r < 0)
            return r;
        r = remove_device(device, false, error);
    } while (r == -EBUSY && retry_wait(&patience));
    return r;
}

/* A namespace goes with its session's controllers, or with its detach. */
static int forget(const char *id, struct error *error)
{
    int r = nvme_release(id, error);

    if (r == 0)
        run_state_forget(id);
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

    if (r > 0 && device.driver == DRIVER_STACK)
        r = remove_device(&device, false, error) ?: find_lowest(id, NULL, &device, error);
    if (r > 0)
        r = remove_device(&device, false, error);
    return r ?: forget(id, error);
}
