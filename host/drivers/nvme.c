/* The driver for NVMe over Fabrics, with any transport. A connected host gets a namespace for every
 * attachment of its session. So mapping only connects and waits for the namespace, and while the
 * session has others, only a detach removes it. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/json/fields.h"
#include "common/retry.h"
#include "common/text.h"
#include "host/drivers/nvme_fabrics.h"
#include "host/drivers/nvme_keys.h"
#include "host/drivers/path_recovery.h"
#include "host/drivers/paths.h"
#include "host/linux/run_state.h"

enum {
    SCAN_SECONDS = 30,
    REMOVAL_SECONDS = 10,
    POLL_MS = 20,
};

static json_t *paths_of(const struct attachment *attachment)
{
    return json_object_get(attachment->details, "paths");
}

/* The object's texts go into a comma-separated line of options for the kernel. */
static bool is_safe_as_options(const json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        if (strpbrk(json_string_value(value) ?: "", ",\n"))
            return false;
    }
    return true;
}

static bool has_details(const struct attachment *attachment)
{
    const json_t *paths = paths_of(attachment);
    bool is_usable = json_array_size(paths) && is_safe_as_options(attachment->details);

    for (size_t i = 0; i < json_array_size(paths); i++)
        is_usable &= is_safe_as_options(json_array_get(paths, i));
    if (attachment->protocol->is_over_tcp)
        is_usable &= nvme_key_is_of_session(json_text(attachment->details, "tls_identity"),
                                            attachment->session_id);
    return is_usable && id_is_valid(attachment->session_id, NULL);
}

/* Quotes the word for a shell and for xargs, if it needs that. A TLS identity has spaces. */
static void put_word(FILE *line, const char *word)
{
    const char *quote = strpbrk(word, " \t'\"\\$`!#&()*;<>?[]{|}~") ? "'" : "";

    fputs(quote, line);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\'", line);
        fputc(*word, line);
    }
    fputs(quote, line);
}

/* Prints the arguments of `nvme connect` for each path. */
static void describe(const struct mapping_request *request, const struct attachment *attachment,
                     void (*print)(const char *line))
{
    const json_t *path, *argument;
    size_t index, place, length;

    json_array_foreach (paths_of(attachment), index, path) {
        char *text = NULL;
        FILE *line = open_memstream(&text, &length);
        json_array_foreach (line ? json_object_get(path, "connect_args") : NULL, place, argument) {
            fputs(place ? " " : "", line);
            put_word(line, json_string_value(argument) ?: "");
        }
        if (line && fclose(line) == 0)
            print(text);
        else
            mapping_warn(request, "out of memory");
        free(text);
    }
}

static int find(const char *id, struct session_filter filter, struct device *device,
                UNUSED struct error *error)
{
    return nvme_find(id, filter, device);
}

static bool is_connected(const struct device *device)
{
    return nvme_count_paths(device).live_count;
}

static struct nvme_connection connection_of(const struct mapping_request *request,
                                            const struct attachment *attachment)
{
    const json_t *nvme = attachment->details;

    return (struct nvme_connection){
        .protocol = attachment->protocol,
        .subsystem_nqn = json_text(nvme, "subsystem_nqn"),
        .host_nqn = json_text(nvme, "host_nqn"),
        .host_id = json_optional_text(nvme, "host_id"),
        .host_secret = json_optional_text(nvme, "host_secret"),
        .controller_secret = json_optional_text(nvme, "controller_secret"),
        .tls_identity = json_optional_text(nvme, "tls_identity"),
        .tls_psk = json_text(nvme, "tls_psk"),
        .tls_state = attachment->protocol->is_over_tcp ? nvme_tls_state() : NVME_TLS_NOT_IN_KERNEL,
        .traffic_class = request->traffic_class,
        .fails_fast = multipath_is_wanted(attachment->id),
    };
}

/* Succeeds if at least one path connects. The API lists first the paths whose listener is up, and
 * the others are tried only if none is up. */
static int connect_paths(const struct mapping_request *request, const json_t *paths,
                         struct nvme_connection *connection, struct error *error)
{
    bool is_any_up = json_is_true(json_object_get(json_array_get(paths, 0), "up"));
    bool has_connected = false;
    const json_t *path;
    size_t index;
    int failure = 0;

    json_array_foreach (paths, index, path) {
        if ((is_any_up && !json_is_true(json_object_get(path, "up"))) ||
            (has_connected && !nvme_has_native_multipath()))
            break;
        connection->address = json_text(path, "address");
        connection->port = json_count(path, "port");
        connection->requires_tls = json_text_is(path, "tls", "required");
        int r = nvme_connect(connection, error);
        has_connected |= r == 0;
        failure = r ?: failure;
    }
    if (failure && has_connected)
        mapping_warn(request, error->text);
    if (has_connected && json_array_size(paths) > 1 && !nvme_has_native_multipath())
        mapping_warn(request, NVME_MULTIPATH_IS_OFF "; " NVME_MULTIPATH_REMEDY);
    return has_connected ? 0 : failure;
}

static int await_namespace(const struct attachment *attachment, struct device *device,
                           struct error *error)
{
    const struct session_filter filter = {.in_session = attachment->session_id};
    struct retry retry = retry_for(SCAN_SECONDS, POLL_MS);

    if (nvme_find(attachment->id, filter, device))
        return 0;
    nvme_rescan(attachment->session_id);
    do {
        if (nvme_find(attachment->id, filter, device))
            return 0;
    } while (retry_wait(&retry));
    return error_set(error, -EHOSTUNREACH,
                     "its namespace has not appeared within %d s; see `nvme list-subsys` and dmesg",
                     SCAN_SECONDS);
}

static void prepare_for_multipath(const struct device *device)
{
    struct retry retry = retry_for(SCAN_SECONDS, POLL_MS);

    while (!nvme_forbid_merges(device) && retry_wait(&retry))
        continue;
}

/* The node accepts that key until it sees a newer one, or the key is revoked. */
static int keep_fixed_key(const struct mapping_request *request, const char *session_id,
                          struct error *error)
{
    if (!nvme_count_session_paths(session_id).live_count)
        return error_set(error, -EIO,
                         "nvme-cli has connected this session, and all its paths are down; if its "
                         "TLS key has been revoked, disconnect them and connect again");
    mapping_warn(request, "nvme-cli has connected this session, so its paths keep their TLS key");
    return 0;
}

/* The key is installed even while tlshd is down, since controllers may exist that will need it. */
static int provide_key(const struct mapping_request *request, const struct attachment *attachment,
                       const struct nvme_connection *connection, struct error *error)
{
    const char *session_id = attachment->session_id;
    char keyed[RUN_STATE_LABEL_SIZE];

    if (connection->tls_state == NVME_TLS_NOT_IN_KERNEL)
        return 0;
    bool has_moved =
        run_state_read(NOTE_KEYED, attachment->id, keyed) && !text_equals(keyed, session_id);
    int r = has_moved ? nvme_keys_remove(keyed, error) : 0;
    r = r ?: run_state_write(NOTE_KEYED, attachment->id, session_id, error);
    if (r < 0)
        return r;
    if (nvme_has_fixed_key(session_id))
        return keep_fixed_key(request, session_id, error);
    r = nvme_update_key(session_id, connection, error);
    if (r > 0)
        mapping_warn(request,
                     "a path cannot reconnect now, so the session's new TLS key waits for "
                     "the next reconnect; check that tlshd is running, and that all paths are up");
    return MIN(r, 0);
}

static int release_key(const char *attachment_id, struct error *error)
{
    char keyed[RUN_STATE_LABEL_SIZE];

    return run_state_read(NOTE_KEYED, attachment_id, keyed) ? nvme_remove_unused_key(keyed, error)
                                                            : 0;
}

/* The existing controllers get the new secrets before a new one presents them to the node. The key
 * follows them, since it makes controllers reconnect. The last update is for the controllers that
 * are new. */
static int connect_session(const struct mapping_request *request,
                           const struct attachment *attachment, struct nvme_connection *connection,
                           struct error *error)
{
    const char *session_id = attachment->session_id;
    struct error ignored;
    int r = run_state_write(NOTE_GROUPED, attachment->id, session_id, error);

    r = r ?: nvme_update(session_id, connection, error);
    r = r ?: provide_key(request, attachment, connection, error);
    r = r ?: connect_paths(request, paths_of(attachment), connection, error);
    r = r ?: nvme_update(session_id, connection, error);
    if (r < 0)
        release_key(attachment->id, &ignored);
    return r;
}

/* Brings the session's controllers and their secrets up to date, and finds the namespace. */
static int map(const struct mapping_request *request, struct attachment *attachment,
               struct block_device *disk, struct client_error *failure)
{
    struct error *error = &failure->message;
    struct nvme_connection connection = connection_of(request, attachment);
    const char *session_id = attachment->session_id;
    struct device device;

    if (!connection.fails_fast &&
        nvme_find(attachment->id, (struct session_filter){.not_in_session = session_id}, &device))
        return mapping_refuse_superseded(&device.disk, error);
    int r = connect_session(request, attachment, &connection, error)
                ?: await_namespace(attachment, &device, error);
    if (r < 0)
        return r;
    if (connection.fails_fast)
        prepare_for_multipath(&device);
    *disk = device.disk;
    return 0;
}

/* The kernel follows the volume's growth by itself. */
static int await_size(const struct block_device *disk, const char *attachment_id, uint64_t bytes,
                      struct error *error)
{
    struct retry retry = retry_for(SCAN_SECONDS, POLL_MS);
    struct device device;
    uint64_t present = 0;

    if (nvme_inspect(disk, attachment_id, &device))
        nvme_rescan(device.session);
    do {
        int r = block_device_size(disk, &present, error);
        if (r < 0 || present >= bytes)
            return r;
    } while (retry_wait(&retry));
    return error_set(error, -EHOSTUNREACH, "%s has not grown within %d s; is it connected?",
                     disk->node, SCAN_SECONDS);
}

/* A namespace goes only with its session's controllers, in release(), or with its detach. */
static int unmap(const struct block_device *disk, bool force, struct error *error)
{
    return force ? 0 : block_device_require_closed(disk, error);
}

/* Disconnects each session that has only this attachment's namespace, or has lost even that. */
static int release(const char *attachment_id, struct error *error)
{
    char noted[RUN_STATE_LABEL_SIZE];
    const char *session_id = run_state_read(NOTE_GROUPED, attachment_id, noted) ? noted : NULL;
    struct device other;
    int r = session_id ? nvme_disconnect_if_last(session_id, attachment_id, error) : 0;

    if (r == 0 &&
        nvme_find(attachment_id, (struct session_filter){.not_in_session = session_id}, &other))
        r = nvme_disconnect_if_last(other.session, attachment_id, error);
    return r ?: release_key(attachment_id, error);
}

static void await_removal(const char *attachment_id)
{
    struct retry retry = retry_for(REMOVAL_SECONDS, POLL_MS);
    struct device device;

    while (nvme_find(attachment_id, (struct session_filter){0}, &device) &&
           nvme_count_paths(&device).live_count && retry_wait(&retry))
        continue;
}

/* A handover moves a whole session, so the old session's other namespaces are of no use either. */
static int drop_superseded(const char *id, const char *session_id, struct error *error)
{
    struct device old;

    return nvme_find(id, (struct session_filter){.not_in_session = session_id}, &old)
               ? nvme_disconnect(old.session, error)
               : 0;
}

static unsigned count_wanted_paths(const struct attachment *attachment)
{
    return nvme_has_native_multipath() ? json_array_size(paths_of(attachment)) : 0;
}

/* The kernel reconnects by itself, so all that is left to do is to reinstate the path. */
static bool recover(struct path_recovery *recovery, const struct multipath *multipath,
                    const struct device *device, bool is_superseded)
{
    struct nvme_paths paths = nvme_count_paths(device);

    recovery->path_count = paths.count;
    if (paths.live_count && !multipath->is_path_active && !is_superseded)
        multipath_set_path_active(multipath, true);
    return paths.live_count;
}

const struct device_driver nvme_driver = {
    .details_key = "nvme",
    .lingers_after_unmap = true,
    /* NVMe's native multipath does not support request mode. */
    .multipath_mode = MULTIPATH_BIO,
    .paths = &nvme_path_operations,

    .has_details = has_details,
    .describe = describe,
    .require = nvme_require,
    .find = find,
    .inspect = nvme_inspect,
    .is_connected = is_connected,
    .map = map,
    .resize = await_size,
    .unmap = unmap,
    .release = release,
    .await_removal = await_removal,
    .drop_superseded = drop_superseded,
    .count_wanted_paths = count_wanted_paths,
    .recover = recover,
};
