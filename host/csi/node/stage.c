/* Staging: mapping a volume, and mounting its filesystem once for all workloads on the node. */
#include <sys/mount.h>

#include "common/log.h"
#include "host/csi/methods.h"
#include "host/csi/node/dm_wrapper.h"
#include "host/csi/node/read_only.h"
#include "host/csi/node/request.h"
#include "host/csi/node/scratch.h"
#include "host/csi/node/utab.h"
#include "host/devices.h"

struct stage_spec {
    const char *attachment_id;
    struct capability use;
    struct mount_options options;
};

static int unmount_filesystem(const struct staging *staging, struct error *error)
{
    int r = staging_unmount(staging, staging->path, error);

    if (r < 0)
        return r;
    scratch_tidy(staging->path);
    mounts_end_copies(staging->path);
    return 0;
}

/* Unstages the volume. This needs neither the API nor the storage node. */
static int take_down(struct node_request *request)
{
    struct staging *staging = &request->staging;
    struct call *call = request->call;
    int r = staging_prune_targets(staging, request->error);

    if (r == 0 && json_object_size(staging->targets))
        return call_refuse(call, GRPC_FAILED_PRECONDITION, "the volume is still published at %s",
                           json_object_iter_key(json_object_iter(staging->targets)));
    staging->is_ready = false;
    if (r == 0)
        r = staging_store(request->node, staging, request->error);
    if (r == 0 && !staging->is_block)
        r = unmount_filesystem(staging, request->error);
    if (r == 0)
        r = dm_wrapper_remove_all(staging->attachment_id, request->error);
    if (r == 0)
        r = mapping_release(&(struct mapping_request){.group = staging->group},
                            staging->attachment_id, &call->error);
    return call_check(call, r ?: staging_remove(request->node, staging, request->error));
}

int node_unstage(struct call *call)
{
    const Csi__NodeUnstageVolumeRequest *message = call->request;
    AUTO(node_request_done) struct node_request request = node_request_of(call);
    const struct staging *staging = &request.staging;
    struct mount_point point;
    int r = REQUIRE_TEXT(call, message, volume_id)
                ?: REQUIRE_TEXT(call, message, staging_target_path)
                ?: node_request_take(&request, message->volume_id, message->staging_target_path);

    if (r < 0)
        return r;
    if (staging->document && strcmp(staging->path, request.path) == 0)
        return take_down(&request);
    /* No record covers this path. If something is mounted there all the same, its record has been
     * lost. Fail then, since success would get the volume detached while it is mounted. */
    return call_check(
        call, staging_find_mount(&(struct staging){0}, request.path, &point, request.error));
}

/* Grows the filesystem, since a clone may be larger than its source, and a volume may have grown
 * while it was not staged. A failure is only logged: it must not keep users from their data. */
static void fill_device(struct node_request *request, const struct filesystem *filesystem,
                        const struct multipath *multipath, int fd)
{
    struct error cause;

    if (filesystem_grow(filesystem, multipath, fd, request->path, &cause) < 0)
        log_warning("the filesystem on %s may be smaller than the volume: %s",
                    request->staging.volume_id, cause.text);
}

static int mount_anew(struct node_request *request, struct stage_spec *spec,
                      const struct multipath *multipath, int fd, const struct filesystem **found)
{
    const struct staging *staging = &request->staging;
    const struct filesystem_spec wanted = {multipath,
                                           fd,
                                           staging->tenant_id,
                                           staging->volume_id,
                                           spec->use.filesystem,
                                           .may_write = staging->writes};
    int r = filesystem_provide(&wanted, found, request->error);

    if (r < 0)
        return r;
    if (staging->writes)
        return mounts_mount(&multipath->disk, *found, &spec->options, request->path,
                            request->error);
    spec->options.flags |= MS_RDONLY;
    return read_only_mount(multipath, *found, &spec->options, request->path, request->error);
}

static int mount_filesystem(struct node_request *request, struct stage_spec *spec,
                            const struct multipath *multipath, int fd)
{
    struct mount_point point = {0};
    int r = staging_find_mount(&request->staging, request->path, &point, request->error);

    if (r == 0)
        r = mount_anew(request, spec, multipath, fd, &point.filesystem);
    if (r >= 0)
        utab_remember(request->path);
    if (r >= 0 && request->staging.writes)
        fill_device(request, point.filesystem, multipath, fd);
    return call_check(request->call, r);
}

static int bring_up(struct node_request *request, struct stage_spec *spec)
{
    struct staging *staging = &request->staging;
    struct call *call = request->call;
    struct multipath multipath;
    int r = call_check(call, staging_store(request->node, staging, request->error));
    AUTO(close_fd) int fd = r < 0 ? r : node_request_map(request, &multipath);

    if (fd < 0)
        return fd;
    if (!devices_are_connected(staging->attachment_id))
        return call_refuse(call, GRPC_UNAVAILABLE, "the volume has lost its storage node");
    staging->writes =
        !(spec->options.flags & MS_RDONLY) && !block_device_is_read_only(&multipath.disk);
    r = staging->is_block ? 0 : mount_filesystem(request, spec, &multipath, fd);
    staging->is_ready = true;
    return r ?: call_check(call, staging_store(request->node, staging, request->error));
}

static int fetch_attachment(struct node_request *request, const char *id,
                            struct attachment *attachment)
{
    struct call *call = request->call;
    const struct attachment_key key = {&call->api.client, call->handle.tenant,
                                       .volume = call->handle.id};
    int r = call_connect(call, call->plugin->options->agent.token_file);

    if (r < 0)
        return r;
    r = attachment_fetch(&key, id, attachment, &call->error);
    if (r == -ENOENT)
        return call_refuse(call, GRPC_NOT_FOUND,
                           "the volume is not published to this node, or the node's token is not "
                           "that of the host %s",
                           request->node);
    if (r == 0 && !json_text_is(attachment->document, "host", request->node))
        return call_refuse(call, GRPC_FAILED_PRECONDITION,
                           "the publish_context is for the node %s, and this is %s",
                           json_text(attachment->document, "host"), request->node);
    return call_check(call, r);
}

/* Returns 1 if the record is for this attachment, and the volume is completely staged. */
static int is_up(struct node_request *request, const char *attachment_id)
{
    const struct staging *staging = &request->staging;
    struct mount_point point;

    if (!staging->is_ready || strcmp(staging->attachment_id, attachment_id) != 0)
        return 0;
    return staging->is_block ? 1
                             : staging_find_mount(staging, staging->path, &point, request->error);
}

static int confirm(struct node_request *request, const json_t *use)
{
    const struct staging *staging = &request->staging;
    struct multipath multipath;

    if (strcmp(staging->path, request->path) != 0)
        return call_refuse(request->call, GRPC_FAILED_PRECONDITION, "the volume is staged at %s",
                           staging->path);
    if (!json_equal(staging->use, use))
        return call_refuse(request->call, GRPC_ALREADY_EXISTS,
                           "the volume is staged there with another capability");
    AUTO(close_fd) int fd = node_request_open(request, &multipath);
    return MIN(fd, 0);
}

/* An orchestrator need not unstage after a final error, which is any but UNAVAILABLE. So we do that
 * ourselves. */
static void undo_if_final(struct node_request *request)
{
    struct grpc_call *grpc = request->call->grpc;
    const enum grpc_status status = grpc->status;
    const struct error message = grpc->message;

    if (status == GRPC_UNAVAILABLE)
        return;
    take_down(request);
    grpc->status = status;
    grpc->message = message;
}

/* What an earlier attachment or a different request has staged is taken down, but only once the API
 * has confirmed this request's attachment. If the same request was interrupted, it carries on from
 * there. */
static int stage(struct node_request *request, struct stage_spec *spec)
{
    AUTO(attachment_done) struct attachment attachment = {0};
    json_auto_t *use = staging_describe_use(&spec->use);
    struct staging *staging = &request->staging;
    int r = is_up(request, spec->attachment_id);

    if (r != 0)
        return call_check(request->call, r) ?: confirm(request, use);
    r = fetch_attachment(request, spec->attachment_id, &attachment);
    if (r == 0 && staging->document &&
        (strcmp(staging->attachment_id, spec->attachment_id) != 0 ||
         strcmp(staging->path, request->path) != 0 || !json_equal(staging->use, use)))
        r = take_down(request);
    if (r == 0 && !staging->document)
        r = call_check(request->call, staging_begin(staging, attachment.document, request->path,
                                                    &spec->use, request->error));
    staging->is_ready = false;
    if (r < 0)
        return r;
    r = bring_up(request, spec);
    if (r < 0)
        undo_if_final(request);
    return r;
}

int node_stage(struct call *call)
{
    const Csi__NodeStageVolumeRequest *message = call->request;
    AUTO(node_request_done) struct node_request request = node_request_of(call);
    struct stage_spec spec = {0};
    int r = REQUIRE_TEXT(call, message, volume_id);

    if (r == 0)
        r = REQUIRE_TEXT(call, message, staging_target_path);
    if (r == 0)
        r = capability_read(call, message->volume_capability, GRPC_FAILED_PRECONDITION, &spec.use);
    if (r == 0)
        r = call_check(call, mounts_read_options(&spec.use, &spec.options, request.error));
    if (r == 0)
        r = node_request_take(&request, message->volume_id, message->staging_target_path);
    if (r == 0)
        r = node_request_attachment(&request, MAP_OF(message, publish_context),
                                    &spec.attachment_id);
    return r ?: stage(&request, &spec);
}
