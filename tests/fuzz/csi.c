/* berth-csi's options, and its controller's requests up to an API that is not there. The node's
 * calls would mount and remove what the input names, so only their parsers are here. */
#include "host/csi/methods.h"
#include "host/csi/node/mounts.h"
#include "tests/fuzz/fuzz.h"

static struct csi_options options = {
    .agent.api = "unix:none", .tenant = "t", .token_file = "token"};
static struct plugin plugin;

void fuzz_set_up(void)
{
    input_file((struct input){(const uint8_t *)"token", strlen("token")}, options.token_file);
    plugin_init(&plugin, &options);
}

static void take_paths_and_flags(struct input input)
{
    AUTO(free_text) char *text = input_text(input);
    const Csi__Mount mount = {.n_mount_flags = 2, .mount_flags = (char *[]){text, text}};
    struct mount_options parsed;
    char path[PATH_MAX];
    struct error error;

    mounts_read_options(&(struct capability){.mount = &mount}, &parsed, &error);
    if (mounts_resolve(text, path, &error) == 0)
        assert(*path == '/' && !strstr(path, "/../") && !strstr(path, "//"));
}

static void take_request(const char *method, struct input input)
{
    struct grpc_call call = {.request = input.bytes, .request_bytes = input.count};

    snprintf(call.path, sizeof(call.path), "/csi.v1.Controller/%s", method);
    methods_serve(&plugin, &call);
    assert(list_is_empty(&plugin.claims) && (call.status == GRPC_OK || *call.message.text));
    free(call.reply);
}

void fuzz_one(unsigned choice, struct input input)
{
    static const char *const methods[] = {"CreateVolume",
                                          "ControllerPublishVolume",
                                          "ControllerUnpublishVolume",
                                          "ControllerModifyVolume",
                                          "ControllerExpandVolume",
                                          "ValidateVolumeCapabilities",
                                          "GetCapacity",
                                          "CreateSnapshot",
                                          "ListSnapshots",
                                          "DeleteVolume"};

    if (choice < ARRAY_COUNT(methods))
        take_request(methods[choice], input);
    else if (choice == ARRAY_COUNT(methods))
        take_paths_and_flags(input);
    else
        fuzz_settings(&csi_program, input);
}
