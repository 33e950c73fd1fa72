/* Growing a staged volume's devices, and then its filesystem. */
#include <inttypes.h>

#include "host/csi/methods.h"
#include "host/csi/node/dm_wrapper.h"
#include "host/csi/node/request.h"
#include "host/devices.h"

/* A failure to grow is final (-EBUSY), unless an outage may have caused it (-EAGAIN). */
static int explain_refusal(struct node_request *request, const struct mount_point *point)
{
    const char *fault = filesystem_find_fault(point->device, request->staging.path);

    if (fault)
        return error_set(request->error, -EBUSY,
                         "%s; stop and start its workloads, and it grows when it is staged again",
                         fault);
    return error_set(request->error,
                     devices_are_connected(request->staging.attachment_id) ? -EBUSY : -EAGAIN,
                     "cannot grow its filesystem; %s", request->error->text);
}

/* A filesystem that is staged read-only grows when it is next staged for writing. */
static int grow_filesystem(struct node_request *request, const struct multipath *multipath, int fd)
{
    const struct staging *staging = &request->staging;
    struct mount_point point;
    int r = staging_find_mount(staging, staging->path, &point, request->error);

    if (r == 0)
        return error_set(request->error, -EBUSY, "the volume is no longer mounted at %s",
                         staging->path);
    if (r < 0 || !staging->writes)
        return r;
    r = filesystem_grow(point.filesystem, multipath, fd, staging->path, request->error);
    return r == -EBUSY ? explain_refusal(request, &point) : r;
}

static int grow(struct node_request *request, struct range range)
{
    Csi__NodeExpandVolumeResponse response = CSI__NODE_EXPAND_VOLUME_RESPONSE__INIT;
    struct call *call = request->call;
    struct multipath multipath;
    AUTO(close_fd) int fd = node_request_map(request, &multipath);

    if (fd < 0)
        return fd;
    if (multipath.bytes < range.least || multipath.bytes > range.most)
        return call_refuse(call, GRPC_OUT_OF_RANGE,
                           "the volume has %" PRIu64 " bytes; only the controller changes that",
                           multipath.bytes);
    response.capacity_bytes = multipath.bytes;
    int r = request->staging.is_block ? dm_wrapper_grow_all(&multipath, request->error)
                                      : grow_filesystem(request, &multipath, fd);
    return call_check(call, r) ?: call_reply(call, &response.base);
}

int node_expand(struct call *call)
{
    const Csi__NodeExpandVolumeRequest *message = call->request;
    AUTO(node_request_done) struct node_request request = node_request_of(call);
    struct mount_point point;
    struct range range = {0};

    return REQUIRE_TEXT(call, message, volume_id)
               ?: REQUIRE_TEXT(call, message, volume_path)
               ?: capability_check(call, message->volume_capability)
               ?: range_read(call, message->capacity_range, &range)
               ?: call_claim(call, "%s", message->volume_id)
               ?: node_request_locate(&request, message->volume_id, message->volume_path, &point)
               ?: grow(&request, range);
}
