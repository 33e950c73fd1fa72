#include "host/mapping.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "host/patience.h"
#include "host/rnbd.h"
#include "host/run_state.h"

enum {
    /* The server needs up to 35 s to notice that a host has rebooted. */
    RENEW_SECONDS = 45,
    RENEW_POLL_MS = 250,
    /* The holder may spend that, and then 30 s on each path that does not answer. */
    LOCK_SECONDS = 300,
    /* udev opens a disk for a moment after it appears and after each writer closes it. */
    BUSY_SECONDS = 5,
    BUSY_POLL_MS = 100,
    /* One attachment has a device for each credential that it was mapped with. */
    DEVICE_LIMIT = 16,
};

/* Prefixes the message, and passes the result on. */
#define add_context(error, result, format, ...)                                                    \
    error_set(&(error)->message, result, format ": %s", __VA_ARGS__, (error)->message.text)

static void notify(const struct mapping_request *request, const char *sentence)
{
    if (request->notify)
        request->notify(sentence);
}

/* Returns the descriptor of the lock. */
static int take_turn(const struct mapping_request *request, struct client_error *error)
{
    if (geteuid() != 0)
        return client_fail(error, -EPERM, "only root can map and unmap devices; use sudo");

    int r = run_state_lock(0, &error->message);
    if (r != -EBUSY)
        return r;
    notify(request, "waiting for another map or unmap on this host");
    return run_state_lock(LOCK_SECONDS, &error->message);
}

static const char *label_of(char label[RUN_STATE_LABEL_SIZE], const struct attachment_key *key)
{
    snprintf(label, RUN_STATE_LABEL_SIZE, "%s\n%s\n%s\n%s\n", key->client->server, key->tenant,
             key->volume, key->host);
    return label;
}

static int unmap_device(const struct rnbd_device *device, bool force, struct error *error)
{
    struct patience patience = patience_for(BUSY_SECONDS, BUSY_POLL_MS);
    int r;

    if (force) {
        disk_flush_busy(&device->disk);
        return rnbd_unmap(device, true, error);
    }
    /* Each try flushes anew, since whoever had the device open may have written. */
    do {
        r = disk_flush_idle(&device->disk, error);
        if (r < 0)
            return r;
        r = rnbd_unmap(device, false, error);
    } while (r == -EBUSY && patience_wait(&patience));
    return r;
}

/* Succeeds only when no device of the attachment is left. Returns how many there were. */
static int unmap_attachment(const char *id, bool force, struct error *error)
{
    for (int count = 0; count <= DEVICE_LIMIT; count++) {
        struct rnbd_device device;
        int r = rnbd_find(id, &device, error);
        if (r == 0) {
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

static int renew_credential(const struct mapping_request *request, struct attachment *attachment,
                            struct client_error *error)
{
    struct patience patience = patience_for(RENEW_SECONDS, RENEW_POLL_MS);

    for (bool first = true;; first = false) {
        struct client_error refusal;
        int r = attachment_renew(&request->key, attachment, request->force, &refusal);
        if (r == 0)
            return 0;
        bool live = client_error_is(&refusal, "session_live");
        if (live && first)
            notify(request, "the storage node still sees this host's previous session; waiting up "
                            "to 45 s for it to end");
        if (live && patience_wait(&patience))
            continue;
        *error = refusal;
        return !live ? r
                     : error_set(&error->message, r,
                                 "the previous session of host %s is still "
                                 "connected, perhaps from another machine of that name; "
                                 "forcing the map cuts it off",
                                 request->key.host);
    }
}

static int map_through(const struct rnbd_session *session, const struct attachment *attachment,
                       struct error *error)
{
    const char *line = attachment->map_device, *name = strstr(line, attachment->session_name);
    char *changed;

    if (!name)
        return error_set(error, -EPROTO, "the API's map_device lacks the session's name");
    if (asprintf(&changed, "%.*s%s%s", (int)(name - line), line, session->name,
                 name + strlen(attachment->session_name)) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    int r = rnbd_map(changed, error);
    free(changed);
    return r;
}

/* The first use of a credential fences whoever holds the one before it. A renewal is refused while
 * that client is connected, so only the first generation is safe to use without one. */
static int map_in_new_session(const struct mapping_request *request, struct attachment *attachment,
                              struct client_error *error)
{
    int r = 0;

    if (attachment->spent || (attachment->generation > 1 && !request->force))
        r = renew_credential(request, attachment, error);
    return r < 0 ? r : rnbd_map(attachment->map_device, &error->message);
}

static int map_in_best_session(const struct mapping_request *request, struct attachment *attachment,
                               struct client_error *error)
{
    struct rnbd_session older;

    /* A spent credential still serves the kernel session that spent it. */
    if (rnbd_session_exists(attachment->session_name))
        return rnbd_map(attachment->map_device, &error->message);

    /* An older one serves this host's other volumes until the newest is used. */
    int r =
        attachment->spent ? 0 : rnbd_find_session(attachment->session_id, &older, &error->message);
    if (r < 0)
        return r;
    if (r > 0 && older.connected)
        return map_through(&older, attachment, &error->message);
    if (r > 0 && !request->force)
        return client_fail(error, -EBUSY,
                           "this host's session is not connected, and a new one would cut off the "
                           "volumes that are mapped through it; wait for it to reconnect, unmap "
                           "them, or force the map");
    return map_in_new_session(request, attachment, error);
}

static int map_device(const struct mapping_request *request, struct attachment *attachment,
                      struct rnbd_device *device, struct client_error *error)
{
    int r = map_in_best_session(request, attachment, error);

    if (r == 0)
        r = rnbd_find(attachment->id, device, &error->message);
    if (r == 0)
        return client_fail(error, -EIO, "the device vanished as soon as it was mapped");
    return MIN(r, 0);
}

/* Mapping it anew would give the volume a second device, with a second page cache. */
static int reopen_device(const struct attachment *attachment, const struct rnbd_device *device,
                         struct client_error *error)
{
    const char *node = device->disk.node;

    if (attachment->spent && strcmp(device->session_name, attachment->session_name) != 0)
        return client_fail(error, -EKEYREVOKED,
                           "it is mapped as %s with a credential that has been "
                           "replaced; unmap it first",
                           node);
    int r = rnbd_reopen(device, &error->message);
    return r < 0 ? add_context(error, r, "it is mapped as %s, which is closed", node) : 0;
}

static int provide_device(const struct mapping_request *request, struct attachment *attachment,
                          struct rnbd_device *device, struct client_error *error)
{
    char label[RUN_STATE_LABEL_SIZE];
    int r = run_state_remember(attachment->id, label_of(label, &request->key), &error->message);

    if (r < 0)
        return r;
    r = rnbd_find(attachment->id, device, &error->message);
    if (r == 0)
        r = map_device(request, attachment, device, error);
    else if (r > 0 && !device->open)
        r = reopen_device(attachment, device, error);
    return r < 0 ? r : disk_wait_for_node(&device->disk, &error->message);
}

static void undo_attach(const struct mapping_request *request, const char *id,
                        struct client_error *error)
{
    struct client_error cause;
    struct rnbd_device device;

    /* Nobody was given the device, so there is nothing to flush, and it may have no node. */
    int r = rnbd_find(id, &device, &cause.message);
    if (r > 0)
        r = rnbd_unmap(&device, false, &cause.message);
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
    struct rnbd_device device;

    *error = (struct client_error){0};
    int r = rnbd_require_client(&error->message);
    if (r < 0)
        return r;
    AUTO(close_fd) int lock = take_turn(request, error);
    if (lock < 0)
        return lock;
    r = attachment_create(&request->key, &request->settings, &attachment, error);
    if (r < 0)
        return r;

    r = provide_device(request, &attachment, &device, error);
    if (r < 0 && attachment.created)
        undo_attach(request, attachment.id, error);
    if (r < 0)
        return add_context(error, r, "cannot map %s", request->key.volume);
    snprintf(mapping->attachment_id, ID_SIZE, "%s", attachment.id);
    mapping->disk = device.disk;
    return 0;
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
        return add_context(error, tenant, "%s is unmapped, but may still be attached",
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
    return r < 0 ? add_context(error, r, "%s has no device here now", request->key.volume) : 1;
}

int mapping_detach(const struct mapping_request *request, struct client_error *error)
{
    struct rnbd_device device;
    char id[ID_SIZE];

    *error = (struct client_error){0};
    int r = attachment_find(&request->key, id, error);
    if (r <= 0)
        return r;
    r = request->force ? 0 : rnbd_find(id, &device, &error->message);
    if (r > 0)
        return client_fail(error, -EBUSY,
                           "%s is mapped here as %s, whose IO a detach would fail; "
                           "unmap it instead, or force the detach",
                           request->key.volume, device.disk.node);
    if (r == 0)
        r = attachment_delete(&request->key, id, error);
    return r < 0 ? r : 1;
}
