/* Publishing: bind-mounting a staged volume at a workload's path. It needs no API. */
#include <sys/mount.h>

#include "host/csi/methods.h"
#include "host/csi/node/dm_wrapper.h"
#include "host/csi/node/request.h"
#include "host/csi/node/utab.h"

static int require_staged(struct node_request *request)
{
    const Csi__NodePublishVolumeRequest *message = request->call->request;
    const char *attachment_id = map_get(MAP_OF(message, publish_context), ATTACHMENT_KEY);
    const struct staging *staging = &request->staging;
    struct call *call = request->call;
    char path[PATH_MAX];

    if (!*message->staging_target_path)
        return call_refuse(call, GRPC_FAILED_PRECONDITION, "staging_target_path is required");
    int r = call_check(call, mounts_resolve(message->staging_target_path, path, request->error));
    if (r < 0)
        return r;
    if (!staging->is_ready || strcmp(staging->path, path) != 0)
        return call_refuse(call, GRPC_FAILED_PRECONDITION, "the volume is not staged at %s", path);
    if (strcmp(path, request->path) == 0)
        return call_refuse(call, GRPC_INVALID_ARGUMENT, "target_path is the staging_target_path");
    if (attachment_id && strcmp(staging->attachment_id, attachment_id) != 0)
        return call_refuse(call, GRPC_FAILED_PRECONDITION,
                           "the volume is staged from another attachment; unstage it first");
    return 0;
}

static int require_room(struct node_request *request, const struct capability *use)
{
    struct staging *staging = &request->staging;
    struct call *call = request->call;
    int r = call_check(call, staging_prune_targets(staging, request->error));

    if (r < 0)
        return r;
    if (staging->is_block != !use->mount)
        return call_refuse(call, GRPC_FAILED_PRECONDITION, "the volume is staged as a %s",
                           staging->is_block ? "block device" : "filesystem");
    if (json_object_size(staging->targets) && !use->allows_many_targets)
        return call_refuse(call, GRPC_FAILED_PRECONDITION,
                           "the volume is published at %s, and its access mode allows no other",
                           json_object_iter_key(json_object_iter(staging->targets)));
    if (json_object_size(staging->targets) >= STAGING_TARGETS_MAX)
        return call_refuse(call, GRPC_RESOURCE_EXHAUSTED, "the volume is published at %d paths",
                           STAGING_TARGETS_MAX);
    return 0;
}

/* The target is recorded before it is mounted, so that an unstage cannot overlook it. */
static int bind_target(struct node_request *request, unsigned long flags, json_t *use)
{
    const struct staging *staging = &request->staging;
    struct multipath multipath;
    struct block_device wrapper;
    AUTO(close_fd) int fd = node_request_open(request, &multipath);

    if (fd < 0)
        return fd;
    if (json_object_set(staging->targets, request->path, use) < 0)
        return call_refuse(request->call, GRPC_INVALID_ARGUMENT, "the path is not UTF-8 text");
    bool is_read_only = flags & MS_RDONLY || !staging->writes;
    int r = staging_store(request->node, staging, request->error);
    if (r == 0 && staging->is_block)
        r = dm_wrapper_provide(&multipath,
                               is_read_only ? DM_WRAPPER_READ_ONLY : DM_WRAPPER_WRITABLE, &wrapper,
                               request->error)
                ?: mounts_bind(staging->attachment_id, wrapper.node, request->path, 0,
                               request->error);
    else if (r == 0)
        r = mounts_bind(staging->attachment_id, staging->path, request->path, flags,
                        request->error);
    return call_check(request->call, r);
}

static int publish(struct node_request *request, const struct capability *use)
{
    json_auto_t *described = staging_describe_use(use);
    const struct staging *staging = &request->staging;
    struct call *call = request->call;
    struct mount_options options;
    struct mount_point point;
    int r = mounts_read_options(use, &options, request->error)
                ?: staging_find_mount(staging, request->path, &point, request->error);

    if (r == 0)
        return require_room(request, use) ?: bind_target(request, options.flags, described);
    if (r > 0 && !json_equal(json_object_get(staging->targets, request->path), described))
        return call_refuse(call, GRPC_ALREADY_EXISTS,
                           "the volume is published there with another capability or readonly");
    return call_check(call, r);
}

int node_publish(struct call *call)
{
    const Csi__NodePublishVolumeRequest *message = call->request;
    AUTO(node_request_done) struct node_request request = node_request_of(call);
    struct capability use = {0};
    int r = REQUIRE_TEXT(call, message, volume_id)
                ?: REQUIRE_TEXT(call, message, target_path)
                ?: capability_read(call, message->volume_capability, GRPC_FAILED_PRECONDITION, &use)
                ?: node_request_take(&request, message->volume_id, message->target_path)
                ?: require_staged(&request);

    use.is_read_only |= message->readonly;
    r = r ?: publish(&request, &use);
    if (r == 0 && use.mount)
        utab_remember(request.path);
    return r;
}

int node_unpublish(struct call *call)
{
    const Csi__NodeUnpublishVolumeRequest *message = call->request;
    AUTO(node_request_done) struct node_request request = node_request_of(call);
    const struct staging *staging = &request.staging;
    int r = REQUIRE_TEXT(call, message, volume_id)
                ?: REQUIRE_TEXT(call, message, target_path)
                ?: node_request_take(&request, message->volume_id, message->target_path);

    if (r < 0 || (staging->document && strcmp(staging->path, request.path) == 0))
        return r;
    r = staging_unmount(staging, request.path, request.error);
    return call_check(call, r ?: mounts_remove_target(request.path, request.error));
}
