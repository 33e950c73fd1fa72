/* The driver for RNBD. Most of it chooses the session and the credential to map a device with. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/retry.h"
#include "host/drivers/paths.h"
#include "host/drivers/rnbd_fused_reads.h"
#include "host/drivers/rnbd_recovery.h"
#include "host/drivers/rnbd_sysfs.h"
#include "model/rnbd_session_name.h"

enum {
    /* The server needs up to 35 s to notice that a host has rebooted. */
    RENEW_SECONDS = 45,
    RENEW_POLL_MS = 250,
};

static const char *session_name_of(const struct attachment *attachment)
{
    return json_text(attachment->details, "session_name");
}

static const char *map_line_of(const struct attachment *attachment)
{
    return json_text(attachment->details, "map_device");
}

static json_int_t generation_of(const struct attachment *attachment)
{
    return json_count(json_object_get(attachment->document, "credential"), "generation");
}

/* A credential is spent once a client has connected with it. */
static bool is_spent(const struct attachment *attachment)
{
    return json_is_true(
        json_object_get(json_object_get(attachment->document, "credential"), "spent"));
}

/* The device path has to be the ID: lists of attachments show only IDs, and by those we recognise
 * the devices that must not be fenced. */
static bool has_details(const struct attachment *attachment)
{
    return json_unpack_ex(attachment->document, NULL, JSON_VALIDATE_ONLY,
                          "{s:s, s:{s:I, s:b}, s:{s:s, s:s}}", "session_id", "credential",
                          "generation", "spent", "rnbd", "map_device", "session_name") == 0 &&
           json_text_is(attachment->details, "device_path", attachment->id);
}

static void describe(const struct mapping_request *request, const struct attachment *attachment,
                     void (*print)(const char *line))
{
    struct error warning;

    if (is_spent(attachment)) {
        error_format(&warning,
                     "the credential is spent, so this line works only while %s keeps its "
                     "session; `berthctl volume map` gets a new one",
                     request->key.host);
        mapping_warn(request, warning.text);
    }
    if (rnbd_needs_fused_reads(attachment) && !session_name_is_fused(session_name_of(attachment)))
        mapping_warn(request, "the storage node serves RNBD only with fused reads, and will refuse "
                              "this line; pass --fused-reads if the host has Linux 6.12 or later");
    print(map_line_of(attachment));
}

static bool inspect(const struct block_device *disk, const char *id, struct device *device)
{
    return rnbd_inspect(disk, id, device) > 0;
}

static bool is_connected(const struct device *device)
{
    return !device->is_closed;
}

/* Asks once for the credential after the present one, and fetches the attachment again. */
static int request_next_credential(const struct attachment_key *key, struct attachment *attachment,
                                   bool force, struct client_error *error)
{
    json_auto_t *body =
        json_pack("{s:I, s:b}", "replaces", generation_of(attachment), "force", force);
    struct client_path credentials =
        CLIENT_PATH("tenants", key->tenant, "sessions", attachment->session_id, "credentials");
    int r = client_call(key->client, "POST", credentials, body, NULL, error);

    return r < 0 ? r : attachment_fetch(key, attachment->id, attachment, error);
}

static int renew_credential(const struct mapping_request *request, struct attachment *attachment,
                            struct client_error *error)
{
    struct retry retry = retry_for(request->is_repeated ? 0 : RENEW_SECONDS, RENEW_POLL_MS);

    for (bool first = true;; first = false) {
        struct client_error refusal;
        int r = request_next_credential(&request->key, attachment, request->force, &refusal);
        if (r == 0)
            return 0;
        bool live = client_error_is(&refusal, "session_live");
        if (live && first)
            mapping_notify(request,
                           "the storage node still sees this host's previous session; waiting up "
                           "to 45 s for it to end");
        if (live && retry_wait(&retry))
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

static int map_under_name(const char *session_name, const struct attachment *attachment,
                          struct error *error)
{
    const char *line = map_line_of(attachment), *name = strstr(line, session_name_of(attachment));
    char *changed;

    if (!name)
        return error_set(error, -EPROTO, "the API's map_device lacks the session's name");
    if (asprintf(&changed, "%.*s%s%s", (int)(name - line), line, session_name,
                 name + strlen(session_name_of(attachment))) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    int r = rnbd_map(changed, error);
    free(changed);
    return r;
}

/* The first use of a credential fences the client that holds the credential before it. The API
 * refuses a renewal while that client is connected, so renewing first makes the map safe. Only the
 * first generation has no predecessor, and is safe to use as it is. */
static int map_in_new_session(const struct mapping_request *request, struct attachment *attachment,
                              struct client_error *error)
{
    const char *release = running_kernel_release();
    char name[NAME_MAX + 1];
    int r = rnbd_choose_fused_reads(request->fused_reads, release, &error->message);
    bool fuses = r > 0;

    if (r == 0 && rnbd_needs_fused_reads(attachment))
        return rnbd_refuse_plain_reads(release, &error->message);
    if (r >= 0 && (is_spent(attachment) || (generation_of(attachment) > 1 && !request->force)))
        r = renew_credential(request, attachment, error);
    if (r < 0)
        return r;
    /* If another machine has spent the credential meanwhile, the API's name already has any suffix,
     * and the node will refuse it. */
    snprintf(name, sizeof(name), "%s%s", session_name_of(attachment),
             fuses && !is_spent(attachment) ? SESSION_NAME_FUSED_SUFFIX : "");
    return map_under_name(name, attachment, &error->message);
}

static int map_in_best_session(const struct mapping_request *request, struct attachment *attachment,
                               struct client_error *error)
{
    struct rnbd_session older;

    /* A spent credential still serves the kernel session that spent it. */
    if (rnbd_session_exists(session_name_of(attachment)))
        return rnbd_map(map_line_of(attachment), &error->message);

    /* This host's other volumes may be mapped with an older credential, which stays valid until the
     * newest is first used. Join their kernel session, so as not to fence them. */
    int r = is_spent(attachment)
                ? 0
                : rnbd_find_session(attachment->session_id, &older, &error->message);
    if (r < 0)
        return r;
    if (r > 0 && older.connected)
        return map_under_name(older.name, attachment, &error->message);
    if (r > 0 && !request->force)
        return client_fail(error, -EBUSY,
                           "this host's session is not connected, and a new one would cut off the "
                           "volumes that are mapped through it; wait for it to reconnect, unmap "
                           "them, or force the map");
    return map_in_new_session(request, attachment, error);
}

/* Adds to the message which quota was hit. The kernel passes on only the errno, so this asks the
 * API. */
static void name_quota(const struct attachment_key *key, const struct attachment *attachment,
                       struct error *error)
{
    json_auto_t *usage = NULL;
    const char *quota, *session_id;
    struct client_error ignored;
    json_int_t needed, left;

    client_call(key->client, "GET", CLIENT_PATH("tenants", key->tenant, "usage"), NULL, &usage,
                &ignored);
    if (json_unpack(usage, "{s{ss ss sI sI}}", "last_refusal", "quota", &quota, "session_id",
                    &session_id, "needed", &needed, "left", &left) == 0 &&
        strcmp(session_id, attachment->session_id) == 0)
        error_format(error, "the tenant's quota '%s' has %lld left, and this needs %lld (EDQUOT)",
                     quota, left, needed);
}

static int find_current(const struct attachment *attachment, struct device *device,
                        struct error *error)
{
    return rnbd_find(attachment->id, (struct session_filter){.in_session = attachment->session_id},
                     device, error);
}

/* Deals with a device of an older session, whose node no longer serves the volume. It is
 * disconnected if a multipath device lets its users go on with a new device, and is an error
 * otherwise. */
static int cut_off_superseded(const struct attachment *attachment, struct client_error *error)
{
    struct device old;
    int r =
        rnbd_find(attachment->id, (struct session_filter){.not_in_session = attachment->session_id},
                  &old, &error->message);

    if (r <= 0)
        return r;
    if (!multipath_is_wanted(attachment->id))
        return mapping_refuse_superseded(&old.disk, &error->message);
    rnbd_disconnect(old.session);
    return 0;
}

static int map_device(const struct mapping_request *request, struct attachment *attachment,
                      struct device *device, struct client_error *error)
{
    int r = map_in_best_session(request, attachment, error);

    if (r == -EDQUOT)
        name_quota(&request->key, attachment, &error->message);
    if (r == 0)
        r = find_current(attachment, device, &error->message);
    if (r == 0)
        return client_fail(error, -EIO, "the device vanished as soon as it was mapped");
    return MIN(r, 0);
}

/* Mapping the attachment again in place of a reopen would give the volume a second device, with a
 * second page cache. */
static int reopen_device(const struct attachment *attachment, const struct device *device,
                         struct client_error *error)
{
    const char *node = device->disk.node;

    if (is_spent(attachment) && strcmp(device->session, session_name_of(attachment)) != 0)
        return client_fail(error, -EKEYREVOKED,
                           "it is mapped as %s with a credential that has been "
                           "replaced; unmap it first",
                           node);
    int r = rnbd_reopen(device, &error->message);
    return r < 0 ? client_add_context(error, r, "it is mapped as %s, which is closed", node) : 0;
}

/* The client cannot ask for a class, and takes its port's default. A volume in the wrong class is
 * better than none, so a failure is only a warning. */
static void apply_traffic_class(const struct mapping_request *request)
{
    struct error cause, warning;

    if (traffic_class_make_default(request->traffic_class, &cause) == 0)
        return;
    error_format(&warning, "cannot set the traffic class: %s", cause.text);
    mapping_warn(request, warning.text);
}

static int map(const struct mapping_request *request, struct attachment *attachment,
               struct block_device *disk, struct client_error *error)
{
    struct device device;

    apply_traffic_class(request);
    int r =
        cut_off_superseded(attachment, error) ?: find_current(attachment, &device, &error->message);

    if (r == 0)
        r = map_device(request, attachment, &device, error);
    else if (r > 0 && device.is_closed)
        r = reopen_device(attachment, &device, error);
    if (r >= 0)
        *disk = device.disk;
    return MIN(r, 0);
}

static int drop_superseded(const char *id, const char *session_id, struct error *error)
{
    struct device old;
    int r;

    /* The kernel refuses to unmap a device that a dm table holds, so this removes none that is in
     * use. */
    while ((r = rnbd_find(id, (struct session_filter){.not_in_session = session_id}, &old, error)) >
           0) {
        r = rnbd_unmap(&old.disk, false, error);
        if (r < 0)
            break;
    }
    return r;
}

const struct device_driver rnbd_driver = {
    .details_key = "rnbd",
    .fuses_reads = true,
    .sets_default_traffic_class = true,
    .multipath_mode = MULTIPATH_REQUEST,
    .paths = &rnbd_path_operations,

    .has_details = has_details,
    .describe = describe,
    .require = rnbd_require,
    .find = rnbd_find,
    .inspect = inspect,
    .is_connected = is_connected,
    .map = map,
    .resize = rnbd_resize,
    .unmap = rnbd_unmap,
    .drop_superseded = drop_superseded,
    .recover = rnbd_recover,
    .tick = rnbd_tick,
};
