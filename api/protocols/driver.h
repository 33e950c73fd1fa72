/* What the API does differently for each protocol. model/protocol.h has their traits. */
#pragma once

#include "model/attachment.h"
#include "model/refusal.h"
#include "model/storage_node.h"

/* What a request wants of a session's credential. */
struct credential_needs {
    bool is_new;        /* the attachment is, so its quotas are to be checked in advance */
    uint64_t host_cpus; /* for that check, or 0 */
    bool fused_reads;
};

struct protocol_driver {
    /* Sets the problem for a node that has no listener for the protocol. */
    int (*refuse_unserved)(struct problem *problem);

    /* With PROTOCOL_HAS_CREDENTIALS: makes the body of the request to the node. */
    json_t *(*order_credential)(const struct credential_needs *needs);

    /* Makes a new object of the credential or the export in the node's reply. NULL if that is
     * malformed. */
    json_t *(*read_secret)(json_t *reply);

    /* Makes the fields that a client needs beside the attachment's own. NULL without memory. */
    json_t *(*render_access)(const struct attachment *attachment, json_t *secret,
                             const json_t *listeners);
};

extern const struct protocol_driver rnbd_driver, nvme_rdma_driver, nvme_tcp_driver, nbd_driver;

const struct protocol_driver *protocol_driver(enum protocol protocol);

/* Refuses unless the node listens for the protocol, and then says what it does serve. */
int protocol_require_served(struct problem *problem, const struct storage_node *node,
                            enum protocol protocol);
