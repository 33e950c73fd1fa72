/* How an orchestrator means to use a volume, and how large it wants it. */
#pragma once

#include "host/csi/call.h"
#include "host/csi/node/filesystem.h"

struct capability {
    const Csi__Mount *mount;             /* NULL for a block device */
    const struct filesystem *filesystem; /* NULL unless one is named */
    Csi__Mode mode;
    bool is_read_only, spans_nodes;
    bool allows_many_targets; /* on one node */
};

/* Fails with INVALID_ARGUMENT if the capability is incomplete, and with the status `unsupported` if
 * Berth cannot serve it. */
int capability_read(struct call *call, const Csi__VolumeCapability *message,
                    enum grpc_status unsupported, struct capability *capability);

/* Checks the capability of a request in which it is optional. */
int capability_check(struct call *call, const Csi__VolumeCapability *message);

/* Reads all the capabilities, and gives the smallest volume size that suits every one. */
int capability_read_all(struct call *call, Csi__VolumeCapability *const *messages, size_t count,
                        enum grpc_status unsupported, uint64_t *least_bytes);

struct range {
    uint64_t least, most; /* rounded to sizes that a volume can have; `least` may be 0 */
    bool has_limit;
};

/* An absent range allows any size. */
int range_read(struct call *call, const Csi__CapacityRange *message, struct range *range);
