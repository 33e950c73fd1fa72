#include "host/mapping.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "host/abilities.h"
#include "host/devices.h"
#include "host/drivers/driver.h"
#include "host/linux/run_state.h"

#define GROUP_WITHOUT_SESSION "none"

enum {
    /* The process that holds the lock may wait 45 s for a credential, and then 30 s on each path
     * that does not answer. */
    LOCK_SECONDS = 300,
};

/* The attachments of a session are a group because they share its credential. */
const char *mapping_group_of(const json_t *attachment)
{
    const struct device_driver *driver = driver_of(attachment);
    const char *session_id = json_text(attachment, "session_id");

    if (driver && driver->lock_group)
        return driver->lock_group;
    return id_is_valid(session_id, NULL) ? session_id : GROUP_WITHOUT_SESSION;
}

/* Returns the descriptor of the lock. */
static int lock_group(const struct mapping_request *request, struct client_error *error)
{
    if (geteuid() != 0)
        return client_fail(error, -EPERM, "only root can map, grow and unmap devices; use sudo");

    int r = run_state_lock(request->group, 0, &error->message);
    if (r != -EBUSY)
        return r;
    mapping_notify(request, "waiting for another map or unmap on this host");
    return run_state_lock(request->group, LOCK_SECONDS, &error->message);
}

static const char *label_of(char label[RUN_STATE_LABEL_SIZE], const struct attachment_key *key)
{
    snprintf(label, RUN_STATE_LABEL_SIZE, "%s\n%s\n%s\n%s\n", key->client->server, key->tenant,
             key->volume, key->host);
    return label;
}

static int require_driver(const char *protocol_name, struct client_error *error)
{
    const struct host_protocol *protocol;

    if (protocol_is_auto(protocol_name))
        return 0;
    return protocol_require(protocol_name, &protocol, error)
               ?: protocol->driver->require(protocol, &error->message);
}

/* An agent has reported already. A tenant's token may not report, and the attach then says so if no
 * report exists. */
static void try_to_report_abilities(const struct mapping_request *request)
{
    struct client_error ignored;

    if (!request->key.host || geteuid() != 0 || run_state_has_agent(NULL))
        return;
    const struct installed_protocols installed = abilities_find_modules();
    const struct abilities abilities = abilities_detect(&installed, request->fused_reads);
    abilities_send(request->key.client, request->key.host, &abilities, &ignored);
}

static unsigned count_wanted_paths(const struct attachment *attachment)
{
    const struct device_driver *driver = attachment->protocol ? attachment->protocol->driver : NULL;

    return driver && driver->count_wanted_paths ? driver->count_wanted_paths(attachment) : 0;
}

/* Whether the attachment is mapped without a multipath device. Programs may be using the driver's
 * device directly, so no multipath device may be put on top of it later. */
static bool is_mapped_without_multipath(const char *id)
{
    return run_state_has(NOTE_MAPPED, id, NULL) && !multipath_is_wanted(id);
}

static int note_multipath(const struct attachment *attachment, struct client_error *error)
{
    const json_t *document = attachment->document;
    int r =
        run_state_write(NOTE_GROUPED, attachment->id, mapping_group_of(document), &error->message);

    return r < 0 ? r
                 : run_state_write(NOTE_MULTIPATH, attachment->id, json_text(document, "host_id"),
                                   &error->message);
}

static int write_notes(const struct mapping_request *request, const struct attachment *attachment,
                       struct client_error *error)
{
    bool gets_multipath = !is_mapped_without_multipath(attachment->id) &&
                          run_state_has_agent(json_text(attachment->document, "host_id"));
    char label[RUN_STATE_LABEL_SIZE];
    int r = gets_multipath ? note_multipath(attachment, error) : 0;

    return r < 0 ? r
                 : run_state_write(NOTE_MAPPED, attachment->id, label_of(label, &request->key),
                                   &error->message);
}

static void undo_attach(const struct mapping_request *request, const char *id,
                        struct client_error *error)
{
    struct client_error cause;
    int r = devices_discard(id, &cause.message) ?: attachment_delete(&request->key, id, &cause);

    if (r < 0)
        error_format(&error->message, "%s; the volume may still be attached (%s)",
                     error->message.text, cause.message.text);
}

int mapping_map(const struct mapping_request *request, struct mapping *mapping,
                struct client_error *error)
{
    AUTO(attachment_done) struct attachment attachment = {0};

    *error = (struct client_error){0};
    int r = require_driver(request->settings.protocol, error);
    if (r < 0)
        return r;
    if (protocol_is_auto(request->settings.protocol))
        try_to_report_abilities(request);
    AUTO(close_fd) int lock = lock_group(request, error);
    if (lock < 0)
        return lock;
    r = attachment_create(&request->key, &request->settings, &attachment, error);
    if (r < 0)
        return r;

    r = require_driver(attachment.protocol->name, error)
            ?: write_notes(request, &attachment, error)
            ?: devices_provide(request, &attachment, error);
    if (r < 0 && attachment.created)
        undo_attach(request, attachment.id, error);
    close_fd(&lock);
    if (r == 0)
        r = devices_activate(attachment.document, mapping, &error->message);
    return r < 0 ? client_add_context(error, r, "cannot map %s", request->key.volume) : 0;
}

/* The attachment's group is unknown before the attach, and the agent must not map it before the
 * note is written. So this locks all groups. */
int mapping_attach_unmanaged(const struct mapping_request *request, struct attachment *attachment,
                             struct client_error *error)
{
    char label[RUN_STATE_LABEL_SIZE];

    *error = (struct client_error){0};
    AUTO(close_fd) int lock = lock_group(request, error);
    int r =
        lock < 0 ? lock : attachment_create(&request->key, &request->settings, attachment, error);
    return r < 0 ? r
                 : run_state_write(NOTE_MAPPED, attachment->id, label_of(label, &request->key),
                                   &error->message);
}

static int lock_group_of(const struct mapping_request *request, const json_t *attachment,
                         struct client_error *error)
{
    struct mapping_request grouped = *request;

    *error = (struct client_error){0};
    grouped.group = mapping_group_of(attachment);
    return lock_group(&grouped, error);
}

int mapping_map_unmanaged(const struct mapping_request *request, struct attachment *attachment,
                          struct client_error *error)
{
    AUTO(close_fd) int lock = lock_group_of(request, attachment->document, error);

    return lock < 0 ? lock : devices_provide(request, attachment, error);
}

int mapping_discard(const struct mapping_request *request, const json_t *attachment,
                    struct client_error *error)
{
    const char *id = attachment_id_of(attachment);
    AUTO(close_fd) int lock = lock_group_of(request, attachment, error);
    int r = lock < 0 ? lock : devices_unmap(id, UNMAP_FENCED, &error->message);

    return r < 0 ? r : attachment_delete(&request->key, id, error);
}

/* If a handover has moved the attachment out of the request's group, this returns -EXDEV and writes
 * the new group to `group`. */
static int reconcile_in_group(const struct mapping_request *request, const char *attachment_id,
                              struct mapping *mapping, char group[ID_SIZE],
                              struct client_error *error)
{
    AUTO(attachment_done) struct attachment attachment = {0};

    *error = (struct client_error){0};
    AUTO(close_fd) int lock = lock_group(request, error);
    if (lock < 0 || is_mapped_without_multipath(attachment_id))
        return MIN(lock, 0);
    if (request->needs_multipath && !multipath_is_wanted(attachment_id))
        return 0;
    /* Fetch it under the lock, so that a volume which has just been unmapped and detached is not
     * mapped again. */
    int r = attachment_fetch(&request->key, attachment_id, &attachment, error);
    if (r == 0 && request->group &&
        strcmp(request->group, mapping_group_of(attachment.document)) != 0) {
        snprintf(group, ID_SIZE, "%s", mapping_group_of(attachment.document));
        return client_fail(error, -EXDEV, "it has just gone to another storage node");
    }
    if (r == 0)
        r = attachment.protocol->driver->require(attachment.protocol, &error->message);
    if (r == 0)
        r = note_multipath(&attachment, error) ?: devices_provide(request, &attachment, error);
    close_fd(&lock);
    mapping->wanted_path_count = count_wanted_paths(&attachment);
    return r < 0 ? r : devices_activate(attachment.document, mapping, &error->message) ?: 1;
}

int mapping_reconcile(const struct mapping_request *request, const char *attachment_id,
                      struct mapping *mapping, struct client_error *error)
{
    char group[ID_SIZE], ignored[ID_SIZE];
    struct mapping_request regrouped = *request;
    int r = reconcile_in_group(request, attachment_id, mapping, group, error);

    regrouped.group = group;
    return r == -EXDEV ? reconcile_in_group(&regrouped, attachment_id, mapping, ignored, error) : r;
}

int mapping_unmap_detached(const char *attachment_id, struct client_error *error)
{
    char noted[RUN_STATE_LABEL_SIZE];
    const char *group = run_state_read(NOTE_GROUPED, attachment_id, noted) ? noted : NULL;

    *error = (struct client_error){0};
    AUTO(close_fd) int lock = lock_group(&(struct mapping_request){.group = group}, error);
    return lock < 0 ? lock : devices_unmap(attachment_id, UNMAP_FENCED, &error->message);
}

int mapping_release(const struct mapping_request *request, const char *attachment_id,
                    struct client_error *error)
{
    struct mapping_request regrouped = *request;
    char noted[RUN_STATE_LABEL_SIZE];

    *error = (struct client_error){0};
    if (devices_are_connected(attachment_id))
        devices_flush_unlocked(attachment_id);
    if (run_state_read(NOTE_GROUPED, attachment_id, noted))
        regrouped.group = noted;
    AUTO(close_fd) int lock = lock_group(&regrouped, error);
    if (lock < 0 || is_mapped_without_multipath(attachment_id))
        return MIN(lock, 0);
    int r = devices_unmap(attachment_id, UNMAP_IF_CLOSED, &error->message);
    return MIN(r, 0);
}

/* Growing needs the lock. Otherwise the device could meanwhile become another volume's, or be given
 * an older size. */
static int refresh_attachment(const struct mapping_request *request, const json_t *attachment,
                              struct mapping *mapping, struct client_error *error)
{
    const char *id = attachment_id_of(attachment);
    int r = devices_inspect(id, mapping, &error->message);

    if (r <= 0 || mapping->size_bytes >= attachment_size_of(attachment))
        return r;
    AUTO(close_fd) int lock = lock_group(request, error);
    r = lock < 0 ? lock : devices_grow(attachment, &error->message);
    close_fd(&lock);
    return r < 0 ? r : devices_activate(attachment, mapping, &error->message) ?: 1;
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

static enum unmap_manner manner_of(const struct mapping_request *request)
{
    return request->force ? UNMAP_BY_FORCE : UNMAP_IF_IDLE;
}

/* Unmaps every attachment that has a NOTE_MAPPED for the request's volume and host. Returns how
 * many devices there were. */
static int unmap_noted(const struct mapping_request *request, struct error *error)
{
    char label[RUN_STATE_LABEL_SIZE];
    json_auto_t *ids = run_state_list(NOTE_MAPPED, label_of(label, &request->key));
    int count = 0;

    for (size_t i = 0; i < json_array_size(ids); i++) {
        int r = devices_unmap(json_string_value(json_array_get(ids, i)), manner_of(request), error);
        if (r < 0)
            return r;
        count += r;
    }
    return count;
}

/* Unmaps the attachment, unless `id` is NULL, and what earlier attachments of the volume have left
 * behind. Returns 1 if it has found any of the latter. */
static int unmap_devices(const struct mapping_request *request, const char *id,
                         struct client_error *error)
{
    struct error cause;
    int r = id ? devices_unmap(id, manner_of(request), &cause) : 0;

    if (r >= 0)
        r = unmap_noted(request, &cause);
    if (r < 0)
        return client_fail(error, r, "cannot unmap %s%s: %s", request->key.volume,
                           request->force ? "" : " unless forced", cause.text);
    return r > 0;
}

/* For a volume or host that the API does not know. If it has been deleted, it can still have a
 * device here, which has to go. But a tenant also looks missing after a rename or to the wrong
 * token, and its volume is then still attached, so that case needs `force`. */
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
    json_auto_t *multipath_ids = run_state_list(NOTE_MULTIPATH, NULL);
    char id[ID_SIZE];

    if (!request->force && json_array_size(multipath_ids) &&
        attachment_find(&request->key, id, error) > 0)
        devices_flush_unlocked(id);
    *error = (struct client_error){0};
    AUTO(close_fd) int lock = lock_group(request, error);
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
    if (r < 0)
        return client_add_context(error, r, "%s has no device here now", request->key.volume);
    devices_await_removal(id);
    return 1;
}

static int refuse_mapped(const struct mapping_request *request, const char *id,
                         struct client_error *error)
{
    struct mapping mapping;
    int r = request->force ? 0 : devices_inspect(id, &mapping, &error->message);

    if (r > 0)
        return client_fail(error, -EBUSY,
                           "%s is mapped here as %s, whose IO a detach would fail; "
                           "unmap it instead, or force the detach",
                           request->key.volume, mapping.device);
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
