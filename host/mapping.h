/* Volumes as block devices of this host. Every call is safe to repeat. Maps and unmaps need root,
 * and take turns across processes and threads. */
#pragma once

#include <errno.h>

#include "host/drivers/api_attachment.h"
#include "host/linux/multipath.h"

struct mapping_request {
    struct attachment_key key;
    struct attachment_settings settings; /* for a map */
    bool force;
    bool forbids_fused_reads; /* which a new session gets where the kernel can take them */
    bool is_repeated;         /* by the caller, so it does not wait for an old session to end */
    bool needs_multipath;     /* so that what has been released is not kept again */
    const char *group;        /* from mapping_group_of(); without it, a call waits for all others */
    void (*notify)(const char *sentence); /* hears why a call waits; may be NULL */
    void (*warn)(const char *sentence);   /* hears why a device lacks a path; may be NULL */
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

/* For a device without a stack, after a handover. */
static inline int mapping_refuse_superseded(const struct block_device *old, struct error *error)
{
    return error_set(error, -EBUSY,
                     "it is mapped as %s through a node that no longer serves it; unmap it first",
                     old->node);
}

#define MAPPING_GROUP_OF_NBD "nbd"

/* Attachments take turns only with those of their group. It is shorter than ID_SIZE. */
const char *mapping_group_of(const json_t *attachment);

struct mapping {
    char attachment_id[ID_SIZE];
    char device[MULTIPATH_LINK_SIZE];
    uint64_t size_bytes;
    unsigned nvme_paths; /* that it should have */
};

/* Attaches and maps, or grows the device that there is. If the map fails, an attachment that this
 * call made is removed again. With `force`, it starts a new session even if that cuts off the
 * previous one. Where the host's agent runs, a new device gets a stack and is left in its care. */
int mapping_map(const struct mapping_request *request, struct mapping *mapping,
                struct client_error *error);

/* Gives the volume's devices on this machine its present size, but never shrinks one. It needs root
 * only if one has to grow. Returns 1 and a device, or 0 if there is none. */
int mapping_refresh(const struct mapping_request *request, struct mapping *mapping,
                    struct client_error *error);

/* Flushes, unmaps and detaches; devices left over from a detach elsewhere go too. Without `force`,
 * a device that is in use (-EBUSY) or cannot be flushed stays mapped and attached. Returns 1, or 0
 * if there was nothing to do. */
int mapping_unmap(const struct mapping_request *request, struct client_error *error);

/* Detaches only. Without `force` it is -EBUSY while the attachment is mapped on this machine.
 * Returns 1, or 0 if there was nothing to do. */
int mapping_detach(const struct mapping_request *request, struct client_error *error);

/* The same for every attachment of the volume. */
int mapping_detach_all(const struct mapping_request *request, struct client_error *error);

/* For the agent and the CSI driver. None changes the attachment. */

/* Maps, stacks and grows it, as far as that is needed. Returns 1, or 0 if it is left alone:
 * it has been mapped without a stack, or the request needs a stack and there is none. */
int mapping_reconcile(const struct mapping_request *request, const char *attachment_id,
                      struct mapping *mapping, struct client_error *error);

/* Takes the devices of an attachment that has ended from whoever has them open. */
int mapping_unmap_detached(const char *attachment_id, struct client_error *error);

/* Unmaps it unless it is open (-EBUSY), even if it has failed or its node is out of reach. */
int mapping_release(const struct mapping_request *request, const char *attachment_id,
                    struct client_error *error);
