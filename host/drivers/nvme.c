#include "host/drivers/nvme.h"

#include <errno.h>
#include <stdio.h>

#include "common/json/fields.h"
#include "common/retry.h"
#include "host/drivers/nvme_fabrics.h"
#include "host/linux/run_state.h"

enum {
    SCAN_SECONDS = 30,
    REMOVAL_SECONDS = 10,
    POLL_MS = 20,
};

static struct nvme_connection connection_of(const struct attachment *attachment)
{
    const json_t *nvme = attachment->nvme;

    return (struct nvme_connection){
        .subsystem_nqn = json_text(nvme, "subsystem_nqn"),
        .host_nqn = json_text(nvme, "host_nqn"),
        .host_id = json_optional_text(nvme, "host_id"),
        .host_secret = json_optional_text(nvme, "host_secret"),
        .controller_secret = json_optional_text(nvme, "controller_secret"),
        .fails_fast = run_state_has(NOTE_MULTIPATH, attachment->id, NULL),
    };
}

/* One path is enough. Those that the node has up come first, and the others are tried only if there
 * is none. */
static int connect_paths(const struct mapping_request *request, const json_t *paths,
                         struct nvme_connection *connection, struct error *error)
{
    bool is_any_up = json_is_true(json_object_get(json_array_get(paths, 0), "up"));
    bool is_connected = false;
    const json_t *path;
    size_t index;
    int failure = 0;

    json_array_foreach (paths, index, path) {
        if ((is_any_up && !json_is_true(json_object_get(path, "up"))) ||
            (is_connected && !nvme_has_native_multipath()))
            break;
        connection->address = json_text(path, "address");
        connection->port = json_count(path, "port");
        int r = nvme_connect(connection, error);
        is_connected |= r == 0;
        failure = r ?: failure;
    }
    if (failure && is_connected)
        mapping_warn(request, error->text);
    if (is_connected && json_array_size(paths) > 1 && !nvme_has_native_multipath())
        mapping_warn(request, NVME_MULTIPATH_IS_OFF "; " NVME_MULTIPATH_REMEDY);
    return is_connected ? 0 : failure;
}

static int await_namespace(const struct attachment *attachment, struct nvme_device *device,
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

static void prepare_for_multipath(const struct nvme_device *device)
{
    struct retry retry = retry_for(SCAN_SECONDS, POLL_MS);

    while (!nvme_forbid_merges(device) && retry_wait(&retry))
        continue;
}

int nvme_provide_device(const struct mapping_request *request, const struct attachment *attachment,
                        struct block_device *disk, struct error *error)
{
    struct nvme_connection connection = connection_of(attachment);
    const char *session_id = attachment->session_id;
    struct nvme_device device;

    if (!connection.fails_fast &&
        nvme_find(attachment->id, (struct session_filter){.not_in_session = session_id}, &device))
        return mapping_refuse_superseded(&device.disk, error);
    int r = run_state_write(NOTE_GROUPED, attachment->id, session_id, error);
    /* Before the new secrets are first shown, and again for the controllers that are new. */
    r = r ?: nvme_update(session_id, &connection, error);
    r = r ?: connect_paths(request, json_object_get(attachment->nvme, "paths"), &connection, error);
    r = r ?: nvme_update(session_id, &connection, error);
    r = r ?: await_namespace(attachment, &device, error);
    if (r < 0)
        return r;
    if (connection.fails_fast)
        prepare_for_multipath(&device);
    *disk = device.disk;
    return 0;
}

int nvme_await_size(const char *attachment_id, const struct block_device *disk, uint64_t bytes,
                    struct error *error)
{
    struct retry retry = retry_for(SCAN_SECONDS, POLL_MS);
    struct nvme_device device;
    uint64_t present = 0;

    if (nvme_inspect(disk, attachment_id, &device))
        nvme_rescan(device.session_id);
    do {
        int r = block_device_size(disk, &present, error);
        if (r < 0 || present >= bytes)
            return r;
    } while (retry_wait(&retry));
    return error_set(error, -EHOSTUNREACH, "%s has not grown within %d s; is it connected?",
                     disk->node, SCAN_SECONDS);
}

int nvme_release(const char *attachment_id, struct error *error)
{
    char noted[RUN_STATE_LABEL_SIZE];
    const char *session_id = run_state_read(NOTE_GROUPED, attachment_id, noted) ? noted : NULL;
    struct nvme_device other;
    int r = session_id ? nvme_disconnect_if_last(session_id, attachment_id, error) : 0;

    if (r == 0 &&
        nvme_find(attachment_id, (struct session_filter){.not_in_session = session_id}, &other))
        r = nvme_disconnect_if_last(other.session_id, attachment_id, error);
    return r;
}

void nvme_await_removal(const char *attachment_id)
{
    struct retry retry = retry_for(REMOVAL_SECONDS, POLL_MS);
    struct nvme_device device;

    while (nvme_find(attachment_id, (struct session_filter){0}, &device) &&
           nvme_count_paths(&device).live_count && retry_wait(&retry))
        continue;
}
