/* What differs between the ways of attaching a volume. */
#pragma once

#include "api/http/request.h"

struct protocol;

struct attachment {
    char id[ID_SIZE], session_id[ID_SIZE], node_id[ID_SIZE];
    const struct protocol *protocol;
    uint64_t host_cpus; /* of a new one whose quotas are to be checked in advance, or 0 */
    bool fused_reads;   /* asked for by this request */
    bool is_new;
};

struct protocol {
    const char *name;
    bool needs_host;
    bool shares_sessions; /* otherwise every attachment is dedicated */

    /* Refuses unless the node listens for it. These two take what nodes_load_listeners() gives. */
    int (*require_listener)(struct request *request, const json_t *node);

    /* Asks the node, so call it outside the transaction. The node has to have the session, but not
     * yet the attachment. Gives a new object. */
    int (*fetch_secret)(struct request *request, const struct attachment *attachment,
                        json_t **secret);

    /* NULL unless sessions have credentials. Makes a new object of the node's, or NULL if that is
     * malformed. */
    json_t *(*read_credential)(json_t *reply);

    /* Returns the fields that a client needs beside the attachment's own, or NULL without memory.
     */
    json_t *(*render_access)(const json_t *attachment, json_t *secret, const json_t *node);
};

extern const struct protocol rnbd_protocol, nbd_protocol, nvme_rdma_protocol;

/* NULL if there is none of that name. */
const struct protocol *protocol_named(const char *name);
