#include "host/csi/methods.h"

#include <stdio.h>
#include <string.h>

#include "common/log.h"

#define IDENTITY "/csi.v1.Identity/"
#define CONTROLLER "/csi.v1.Controller/"
#define NODE "/csi.v1.Node/"

#define TAKES(request) &csi__##request##_request__descriptor
#define TAKES_NOTHING &csi__empty__descriptor

static const struct method {
    const char *path;
    method_handler *handle;
    const ProtobufCMessageDescriptor *request;
} methods[] = {
    {IDENTITY "GetPluginInfo", get_plugin_info, TAKES_NOTHING},
    {IDENTITY "GetPluginCapabilities", get_plugin_capabilities, TAKES_NOTHING},
    {IDENTITY "Probe", probe, TAKES_NOTHING},

    {CONTROLLER "ControllerGetCapabilities", controller_get_capabilities, TAKES_NOTHING},
    {CONTROLLER "CreateVolume", create_volume, TAKES(create_volume)},
    {CONTROLLER "DeleteVolume", delete_volume, TAKES(delete_volume)},
    {CONTROLLER "ControllerExpandVolume", expand_volume, TAKES(controller_expand_volume)},
    {CONTROLLER "ControllerModifyVolume", modify_volume, TAKES(controller_modify_volume)},
    {CONTROLLER "ValidateVolumeCapabilities", validate_volume, TAKES(validate_volume_capabilities)},
    {CONTROLLER "ControllerPublishVolume", publish_volume, TAKES(controller_publish_volume)},
    {CONTROLLER "ControllerUnpublishVolume", unpublish_volume, TAKES(controller_unpublish_volume)},
    {CONTROLLER "ControllerGetVolume", get_volume, TAKES(controller_get_volume)},
    {CONTROLLER "ListVolumes", list_volumes, TAKES(list_volumes)},
    {CONTROLLER "GetCapacity", get_capacity, TAKES(get_capacity)},
    {CONTROLLER "CreateSnapshot", create_snapshot, TAKES(create_snapshot)},
    {CONTROLLER "DeleteSnapshot", delete_snapshot, TAKES(delete_snapshot)},
    {CONTROLLER "GetSnapshot", get_snapshot, TAKES(get_snapshot)},
    {CONTROLLER "ListSnapshots", list_snapshots, TAKES(list_snapshots)},

    {NODE "NodeGetCapabilities", node_get_capabilities, TAKES_NOTHING},
    {NODE "NodeGetInfo", node_get_info, TAKES_NOTHING},
    {NODE "NodeStageVolume", node_stage, TAKES(node_stage_volume)},
    {NODE "NodeUnstageVolume", node_unstage, TAKES(node_unstage_volume)},
    {NODE "NodeExpandVolume", node_expand, TAKES(node_expand_volume)},
    {NODE "NodePublishVolume", node_publish, TAKES(node_publish_volume)},
    {NODE "NodeUnpublishVolume", node_unpublish, TAKES(node_unpublish_volume)},
    {NODE "NodeGetVolumeStats", node_get_stats, TAKES(node_get_volume_stats)},
};

static bool is_of(const char *path, const char *service)
{
    return strncmp(path, service, strlen(service)) == 0;
}

static int run_method(struct call *call, const struct method *method)
{
    ProtobufCMessage *request = protobuf_c_message_unpack(
        method->request, NULL, call->grpc->request_bytes, call->grpc->request);

    if (!request)
        return call_refuse(call, GRPC_INTERNAL, "the request is not a message of that method");
    call->request = request;
    int r = method->handle(call);
    protobuf_c_message_free_unpacked(request, NULL);
    return r;
}

static int dispatch(struct call *call)
{
    const struct csi_options *options = call->plugin->options;
    const char *path = call->grpc->path;

    if (is_of(path, CONTROLLER) && !options->tenant)
        return call_refuse(call, GRPC_UNIMPLEMENTED,
                           "berth-csi is a controller only with --tenant");
    if (is_of(path, NODE) && !options->agent.host)
        return call_refuse(call, GRPC_UNIMPLEMENTED, "berth-csi is a node only with --node");
    for (size_t i = 0; i < ARRAY_COUNT(methods); i++) {
        if (strcmp(methods[i].path, path) == 0)
            return run_method(call, &methods[i]);
    }
    return call_refuse(call, GRPC_UNIMPLEMENTED, "berth-csi does not have this method");
}

/* Only calls that change something claim a subject, and only their successes are logged as info. */
static void report(const struct call *call)
{
    const struct grpc_call *grpc = call->grpc;
    const char *method = basename(grpc->path), *space = *call->subject ? " " : "";
    const char *subject = text_holds_token(call->subject) ? "(a name with a token)" : call->subject;

    if (grpc->status != GRPC_OK)
        log_warning("%s%s%s: %s", method, space, subject, grpc->message.text);
    else
        log_message(*subject ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "%s%s%s: done", method, space,
                    subject);
}

void methods_serve(void *plugin, struct grpc_call *grpc)
{
    struct call call = {plugin, .grpc = grpc};

    list_init(&call.claim);
    int r = dispatch(&call);
    call_release(&call);
    if (r >= 0)
        grpc->status = GRPC_OK;
    /* Only jansson fails without setting a status, for lack of memory. */
    else if (grpc->status == GRPC_OK)
        (void)call_refuse(&call, GRPC_UNAVAILABLE, "out of memory");
    /* Orchestrators show the message to their users. */
    if (text_holds_token(grpc->message.text))
        error_format(&grpc->message, "a token stands where none belongs, so the cause is withheld");
    report(&call);
}
