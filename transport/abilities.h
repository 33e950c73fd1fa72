/* What an RDMA device can really do. Its capability flags describe the kernel's driver, and the
 * library that we use may lack what they promise. So this tries things out. */
#pragma once

#include <infiniband/verbs.h>

#include "transport/rtrs.h"

struct device_abilities {
    char name[IBV_SYSFS_NAME_MAX];
    struct ibv_device_attr limits;
    bool shares_receives;
    bool changes_keys; /* it has memory windows of type 1, and can SEND with an immediate */
    bool writes_with_immediate;
    bool invalidates; /* it can SEND with invalidation */
    bool is_iwarp;    /* the data of an RDMA READ arrives like a write from the peer */
    /* An empty work request must not follow one with data in the same ibv_post_send(). */
    bool posts_empty_apart;
};

/* Creates a few queues and destroys them, which takes milliseconds on a card. If it fails, only
 * the name is known. */
int device_probe(struct ibv_context *context, struct device_abilities *found);

/* Probes the device that has the address. -EADDRNOTAVAIL means that there is none. */
int address_probe(const struct rtrs_address *address, struct device_abilities *abilities);

struct shortcoming {
    const char *what; /* follows the device's name */
    const char *remedy;
};

/* Each returns NULL if the device can serve the protocol. */
const struct shortcoming *rtrs_unfitness(const struct device_abilities *abilities,
                                         enum rtrs_keys keys);
const struct shortcoming *nvme_rdma_unfitness(const struct device_abilities *abilities);

/* Of a device that is fit for RTRS, but does not `invalidate`. */
extern const struct shortcoming only_fused_reads;
