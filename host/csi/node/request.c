#include "host/csi/node/request.h"

#include "host/agent/reconciler.h"

struct node_request node_request_of(struct call *call)
{
    return (struct node_request){call, call->plugin->options->agent.host,
                                 .error = &call->error.message};
}

void node_request_done(struct node_request *request)
{
    staging_done(&request->staging);
}

static int load(struct node_request *request, const char *path)
{
    struct call *call = request->call;
    int r = mounts_resolve(path, request->path, request->error)
                ?: staging_load(request->node, call->handle.id, &request->staging, request->error);

    if (r > 0 && strcmp(request->staging.tenant_id, call->handle.tenant) != 0)
        return call_refuse(call, GRPC_NOT_FOUND, "the tenant has no such volume");
    return call_check(call, r);
}

int node_request_take(struct node_request *request, const char *handle, const char *path)
{
    struct call *call = request->call;

    return call_parse_handle(call, handle, "vol", &call->handle)
               ?: call_claim(call, "%s", handle)
               ?: load(request, path);
}

int node_request_locate(struct node_request *request, const char *handle, const char *path,
                        struct mount_point *point)
{
    const struct staging *staging = &request->staging;
    struct call *call = request->call;
    int r = call_parse_handle(call, handle, "vol", &call->handle);

    if (r == 0 && *path == '/')
        r = load(request, path);
    if (r < 0)
        return r;
    *point = (struct mount_point){0};
    if (staging->is_ready && staging->is_block && strcmp(staging->path, request->path) == 0)
        return 0;
    r = staging->is_ready ? staging_find_mount(staging, request->path, point, request->error) : 0;
    if (r == 0 || r == -EBUSY)
        return call_refuse(call, GRPC_NOT_FOUND, "the volume is not at '%.200s'", path);
    return call_check(call, r);
}

int node_request_attachment(struct node_request *request, struct map context, const char **id)
{
    *id = map_get(context, ATTACHMENT_KEY) ?: "";
    return call_require(request->call, "the publish_context of ControllerPublishVolume",
                        id_is_valid(*id, "att"));
}

int node_request_open(struct node_request *request, struct multipath *multipath)
{
    int fd = multipath_open(request->staging.attachment_id, multipath, request->error);

    return call_check(request->call, fd == -ENOENT ? -EBUSY : fd) ?: fd;
}

int node_request_map(struct node_request *request, struct multipath *multipath)
{
    const struct staging *staging = &request->staging;
    struct call *call = request->call;
    const struct options *options = &call->plugin->options->agent;
    const struct mapping_request spec = {
        .key = {&call->api.client, staging->tenant_id, staging->volume_id, .host = request->node},
        .fused_reads = options->fused_reads,
        .group = staging->group,
        .traffic_class = options->traffic_class,
        .warn = reconciler_log_warning};
    struct mapping mapping;
    int r = call_connect(call, options->token_file);

    if (r < 0)
        return r;
    r = mapping_reconcile(&spec, staging->attachment_id, &mapping, &call->error);
    /* The map has waited in vain for a lock or a session. That may yet end, so let the orchestrator
     * retry. */
    if (r == -EBUSY)
        r = -EAGAIN;
    if (r == 0)
        return call_refuse(call, GRPC_FAILED_PRECONDITION,
                           "berthctl has mapped the volume on this node; unmap it first");
    return call_check(call, r) ?: node_request_open(request, multipath);
}
