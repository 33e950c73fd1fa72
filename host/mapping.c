#include "host/mapping.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "host/kernel_nbd.h"
#include "host/patience.h"
#include "host/rnbd.h"
#include "host/rnbd_mapping.h"
#include "host/run_state.h"

enum {
    /* The holder may wait 45 s for a credential, and then 30 s on each path that does not answer.
     */
    LOCK_SECONDS = 300,
    /* udev opens a disk for a moment after it appears and after each writer closes it. */
    BUSY_SECONDS = 5,
    BUSY_POLL_MS = 100,
    /* One attachment has a device for each credential that it was mapped with. */
    DEVICE_LIMIT = 16,
};

/* A device of either driver. */
struct device {
    struct disk disk;
    int (*unmap)(const struct disk *disk, bool force, struct error *error);
};

/* Returns the descriptor of the lock. */
static int take_turn(const struct mapping_request *request, struct client_error *error)
{
    if (geteuid() != 0)
        return client_fail(error, -EPERM, "only root can map, grow and unmap devices; use sudo");

    int r = run_state_lock(0, &error->message);
    if (r != -EBUSY)
        return r;
    mapping_notify(request, "waiting for another map or unmap on this host");
    return run_state_lock(LOCK_SECONDS, &error->message);
}

static const char *label_of(char label[RUN_STATE_LABEL_SIZE], const struct attachment_key *key)
{
    snprintf(label, RUN_STATE_LABEL_SIZE, "%s\n%s\n%s\n%s\n", key->client->server, key->tenant,
             key->volume, key->host);
    return label;
}

/* Returns 1 and a device of the attachment, or 0. */
static int find_device(const char *id, struct device *device, struct error *error)
{
    struct rnbd_device rnbd;
    int r = rnbd_find(id, &rnbd, error);

    if (r > 0)
        *device = (struct device){rnbd.disk, rnbd_unmap};
    if (r != 0)
        return r;
    device->unmap = kernel_nbd_unmap;
    return kernel_nbd_find(id, &device->disk, error);
}

static int unmap_device(const struct device *device, bool force, struct error *error)
{
    struct patience patience = patience_for(BUSY_SECONDS, BUSY_POLL_MS);
    int r;

    if (force) {
        disk_flush_busy(&device->disk);
        return device->unmap(&device->disk, true, error);
    }
    /* Each try flushes anew, since whoever had the device open may have written. */
    do {
        r = disk_flush_idle(&device->disk, error);
        if (r < 0)
            return r;
        r = device->unmap(&device->disk, false, error);
    } while (r == -EBUSY && patience_wait(&patience));
    return r;
}

/* Succeeds only when no device of the attachment is left. Returns how many there were. */
static int unmap_attachment(const char *id, bool force, struct error *error)
{
    for (int count = 0; count <= DEVICE_LIMIT; count++) {
        struct device device;
        int r = find_device(id, &device, error);
        /* An attachment has one NBD device, which is found for as long as a program holds it. */
        if (r == 0 || (r > 0 && count && device.unmap == kernel_nbd_unmap)) {
            run_state_forget(id);
            return count;
        }
        if (r > 0)
            r = unmap_device(&device, force, error);
        if (r < 0)
            return r;
    }
    return error_set(error, -EIO, "devices of %s keep appearing", id);
}

/* Returns 1 and the attachment's device as it is, or 0. */
static int inspect_device(const char *id, struct device *device, struct mapping *mapping,
                          struct error *error)
{
    int r = find_device(id, device, error);

    if (r <= 0)
        return r;
    snprintf(mapping->attachment_id, ID_SIZE, "%s", id);
    mapping->disk = device->disk;
    return disk_size(&device->disk, &mapping->size_bytes, error) ?: 1;
}

/* Needs the lock, or the device could become another volume's, or be given an older size. Returns
 * as inspect_device() does. */
static int grow_device(const json_t *attachment, struct mapping *mapping, struct error *error)
{
    const char *id = attachment_id_of(attachment);
    uint64_t bytes = attachment_size_of(attachment);
    struct device device;
    int r = inspect_device(id, &device, mapping, error);

    if (r <= 0 || mapping->size_bytes >= bytes)
        return r;
    mapping->size_bytes = bytes;
    r = device.unmap == rnbd_unmap ? rnbd_resize(&device.disk, bytes, error)
                                   : kernel_nbd_resize(&device.disk, id, bytes, error);
    return r < 0 ? r : 1;
}

static int provide_device(const struct mapping_request *request, struct attachment *attachment,
                          struct disk *disk, struct client_error *error)
{
    char label[RUN_STATE_LABEL_SIZE];
    int r = run_state_remember(attachment->id, label_of(label, &request->key), &error->message);

    if (r < 0)
        return r;
    r = attachment->uris ? kernel_nbd_map(attachment, disk, &error->message)
                         : rnbd_provide_device(request, attachment, disk, error);
    return r < 0 ? r : disk_wait_for_node(disk, &error->message);
}

static void undo_attach(const struct mapping_request *request, const char *id,
                        struct client_error *error)
{
    struct client_error cause;
    struct device device;

    /* Nobody was given the device, so there is nothing to flush, and it may have no node. */
    int r = find_device(id, &device, &cause.message);
    if (r > 0)
        r = device.unmap(&device.disk, false, &cause.message);
    if (r == 0) {
        run_state_forget(id);
        r = attachment_delete(&request->key, id, &cause);
    }
    if (r < 0)
        error_format(&error->message, "%s; the volume may still be attached (%s)",
                     error->message.text, cause.message.text);
}

int mapping_map(const struct mapping_request *request, struct mapping *mapping,
                struct client_error *error)
{
    AUTO(attachment_done) struct attachment attachment = {0};

    *error = (struct client_error){0};
    int r = attachment_settings_are_nbd(&request->settings) ? kernel_nbd_require(&error->message)
                                                            : rnbd_require_client(&error->message);
    if (r < 0)
        return r;
    AUTO(close_fd) int lock = take_turn(request, error);
    if (lock < 0)
        return lock;
    r = attachment_create(&request->key, &request->settings, &attachment, error);
    if (r < 0)
        return r;

    r = provide_device(request, &attachment, &mapping->disk, error);
    if (r == 0)
        r = grow_device(attachment.document, mapping, &error->message);
    if (r < 0 && attachment.created)
        undo_attach(request, attachment.id, error);
    if (r < 0)
        return client_add_context(error, r, "cannot map %s", request->key.volume);
    snprintf(mapping->attachment_id, ID_SIZE, "%s", attachment.id);
    return 0;
}

static int refresh_attachment(const struct mapping_request *request, const json_t *attachment,
                              struct mapping *mapping, struct client_error *error)
{
    struct device device;
    int r = inspect_device(attachment_id_of(attachment), &device, mapping, &error->message);

    if (r <= 0 || mapping->size_bytes >= attachment_size_of(attachment))
        return r;
    AUTO(close_fd) int lock = take_turn(request, error);
    return lock < 0 ? lock : grow_device(attachment, mapping, &error->message);
}

int mapping_refresh(const struct mapping_request *request, struct mapping *mapping,
                    struct client_error *error)
{
    json_auto_t *attachments = NULL;
    bool found = false;

    *error = (struct client_error){0};
    int r = attachment_list(&request->key, &attachments, error);
    for (size_t i = 0; r >= 0 && i < json_array_size(attachments); i++) {
        r = refresh_attachment(request, json_array_get(attachments, i), mapping, error);
        found |= r > 0;
    }
    return r < 0 ? r : found;
}

/* Returns how many devices there were. */
static int unmap_remembered(const struct mapping_request *request, struct error *error)
{
    char label[RUN_STATE_LABEL_SIZE], id[NAME_MAX + 1];
    int count = 0;

    label_of(label, &request->key);
    for (int round = 0; round < DEVICE_LIMIT && run_state_recall(label, id); round++) {
        int r = unmap_attachment(id, request->force, error);
        if (r < 0)
            return r;
        count += r;
    }
    return count;
}

/* Unmaps the attachment, unless `id` is NULL, and what is left over. Returns 1 if something was. */
static int unmap_devices(const struct mapping_request *request, const char *id,
                         struct client_error *error)
{
    struct error cause;
    int r = id ? unmap_attachment(id, request->force, &cause) : 0;

    if (r >= 0)
        r = unmap_remembered(request, &cause);
    if (r < 0)
        return client_fail(error, r, "cannot unmap %s%s: %s", request->key.volume,
                           request->force ? "" : " unless forced", cause.text);
    return r > 0;
}

/* A deleted volume or host can still have a device here. But a tenant may only seem to be missing,
 * after a rename or to the wrong token, and its volume is then still attached. */
static int unmap_unknown(const struct mapping_request *request, struct client_error *error)
{
    int tenant = attachment_check_tenant(&request->key, error);

    if (tenant < 0 && !(tenant == -ENOENT && request->force))
        return tenant;
    int r = unmap_devices(request, NULL, error);
    if (r > 0 && tenant < 0)
        return client_add_context(error, tenant, "%s is unmapped, but may still be attached",
                                  request->key.volume);
    return r == 0 ? -ENOENT : r;
}

int mapping_unmap(const struct mapping_request *request, struct client_error *error)
{
    char id[ID_SIZE];

    *error = (struct client_error){0};
    AUTO(close_fd) int lock = take_turn(request, error);
    if (lock < 0)
        return lock;
    int r = attachment_find(&request->key, id, error);
    if (r == -ENOENT)
        return unmap_unknown(request, error);
    if (r <= 0)
        return r < 0 ? r : unmap_devices(request, NULL, error);

    r = unmap_devices(request, id, error);
    if (r < 0)
        return r;
    r = attachment_delete(&request->key, id, error);
    return r < 0 ? client_add_context(error, r, "%s has no device here now", request->key.volume)
                 : 1;
}

static int refuse_mapped(const struct mapping_request *request, const char *id,
                         struct client_error *error)
{
    struct device device;
    int r = request->force ? 0 : find_device(id, &device, &error->message);

    if (r > 0)
        return client_fail(error, -EBUSY,
                           "%s is mapped here as %s, whose IO a detach would fail; "
                           "unmap it instead, or force the detach",
                           request->key.volume, device.disk.node);
    return r;
}

int mapping_detach(const struct mapping_request *request, struct client_error *error)
{
    char id[ID_SIZE];

    *error = (struct client_error){0};
    int r = attachment_find(&request->key, id, error);
    if (r <= 0)
        return r;
    r = refuse_mapped(request, id, error);
    if (r == 0)
        r = attachment_delete(&request->key, id, error);
    return r < 0 ? r : 1;
}

int mapping_detach_all(const struct mapping_request *request, struct client_error *error)
{
    json_auto_t *attachments = NULL;

    *error = (struct client_error){0};
    int r = attachment_list(&request->key, &attachments, error);
    for (size_t i = 0; r == 0 && i < json_array_size(attachments); i++)
        r = refuse_mapped(request, attachment_id_of(json_array_get(attachments, i)), error);
    if (r == 0)
        r = attachment_delete(&request->key, NULL, error);
    return r < 0 ? r : json_array_size(attachments) > 0;
}
