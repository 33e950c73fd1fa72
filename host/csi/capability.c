#include "host/csi/capability.h"

#include <inttypes.h>

#include "common/units.h"

#define SIZE_UNIT_BYTES (4 * KIB)

static int read_mount(struct call *call, enum grpc_status unsupported, struct capability *use)
{
    const char *type = use->mount->fs_type;

    use->filesystem = filesystem_named(type);
    if (*type && !use->filesystem)
        return call_refuse(call, unsupported, "fs_type is neither ext4 nor xfs");
    if (*use->mount->volume_mount_group)
        return call_refuse(call, unsupported, "volume_mount_group is not supported");
    if (use->spans_nodes && !use->is_read_only)
        return call_refuse(call, unsupported,
                           "a filesystem that is written cannot be on several nodes; use a "
                           "single-node access mode, or a block volume");
    return 0;
}

int capability_read(struct call *call, const Csi__VolumeCapability *message,
                    enum grpc_status unsupported, struct capability *capability)
{
    if (!message || !message->block == !message->mount || !message->access_mode ||
        message->access_mode->mode == CSI__MODE__UNKNOWN)
        return call_refuse(call, GRPC_INVALID_ARGUMENT,
                           "a volume capability is required, with an access mode and either "
                           "block or mount");
    Csi__Mode mode = message->access_mode->mode;
    if (!protobuf_c_enum_descriptor_get_value(&csi__mode__descriptor, mode))
        return call_refuse(call, unsupported, "the access mode %d is not supported", mode);
    bool spans_nodes = mode == CSI__MODE__MULTI_NODE_READER_ONLY ||
                       mode == CSI__MODE__MULTI_NODE_SINGLE_WRITER ||
                       mode == CSI__MODE__MULTI_NODE_MULTI_WRITER;
    *capability = (struct capability){
        .mount = message->mount,
        .mode = mode,
        .is_read_only =
            mode == CSI__MODE__SINGLE_NODE_READER_ONLY || mode == CSI__MODE__MULTI_NODE_READER_ONLY,
        .spans_nodes = spans_nodes,
        .allows_many_targets = spans_nodes || mode == CSI__MODE__SINGLE_NODE_MULTI_WRITER,
    };
    return message->mount ? read_mount(call, unsupported, capability) : 0;
}

int capability_check(struct call *call, const Csi__VolumeCapability *message)
{
    struct capability unused;

    return message ? capability_read(call, message, GRPC_INVALID_ARGUMENT, &unused) : 0;
}

int capability_read_all(struct call *call, Csi__VolumeCapability *const *messages, size_t count,
                        enum grpc_status unsupported, uint64_t *least_bytes)
{
    *least_bytes = SIZE_UNIT_BYTES;
    for (size_t i = 0; i < count; i++) {
        struct capability use;
        int r = capability_read(call, messages[i], unsupported, &use);
        if (r < 0)
            return r;
        if (use.mount)
            *least_bytes = MAX(*least_bytes, (use.filesystem ?: filesystem_default)->least_bytes);
    }
    return 0;
}

int range_read(struct call *call, const Csi__CapacityRange *message, struct range *range)
{
    int64_t required = message ? message->required_bytes : 0;
    int64_t limit = message && message->limit_bytes ? message->limit_bytes : INT64_MAX;

    if (required < 0 || limit < required)
        return call_refuse(call, GRPC_INVALID_ARGUMENT,
                           "capacity_range is negative, or requires more than its limit");
    *range = (struct range){roundup((uint64_t)required, SIZE_UNIT_BYTES),
                            limit / SIZE_UNIT_BYTES * SIZE_UNIT_BYTES, limit < INT64_MAX};
    if (range->least > range->most || !range->most)
        return call_refuse(call, GRPC_OUT_OF_RANGE,
                           "capacity_range holds no multiple of %" PRIu64 " bytes",
                           SIZE_UNIT_BYTES);
    return 0;
}
