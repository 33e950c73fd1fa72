/* What the caller of host/mapping.h asks for. It is passed on to the drivers. */
#pragma once

#include <errno.h>

#include "host/drivers/api_attachment.h"
#include "host/linux/block_device.h"
#include "host/linux/traffic_class.h"

/* When a new RNBD session uses fused reads. */
enum fused_reads {
    FUSED_READS_AUTO, /* on a kernel whose client is known to take them */
    FUSED_READS_NEVER,
    FUSED_READS_ALWAYS, /* the map fails on a kernel that they are known to hang */
};

struct mapping_request {
    struct attachment_key key;
    struct attachment_settings settings; /* used only by a map */
    struct traffic_class traffic_class;  /* of new RDMA connections */
    bool force;
    enum fused_reads fused_reads;
    bool is_repeated; /* the caller retries by itself, so do not wait for an old session to end */
    /* Leave the attachment alone unless it has a multipath device already, so that a volume which
     * has just been released is not mapped again. */
    bool needs_multipath;
    /* The lock group, from mapping_group_of(). With NULL, the call waits for those of all groups.
     */
    const char *group;
    void (*notify)(const char *sentence); /* is told why the call waits; may be NULL */
    void (*warn)(const char *sentence);   /* is told of trouble that is no failure; may be NULL */
};

static inline void mapping_notify(const struct mapping_request *request, const char *sentence)
{
    if (request->notify)
        request->notify(sentence);
}

static inline void mapping_warn(const struct mapping_request *request, const char *sentence)
{
    if (request->warn)
        request->warn(sentence);
}

/* After a handover, the users of a device can move to the new node only through a multipath device.
 * This is the error for a device that has none. */
static inline int mapping_refuse_superseded(const struct block_device *old, struct error *error)
{
    return error_set(error, -EBUSY,
                     "it is mapped as %s through a node that no longer serves it; unmap it first",
                     old->node);
}
