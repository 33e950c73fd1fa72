/* The file descriptors and the memory that attached volumes hold. The node sets a part of each
 * aside for them, and keeps the last quarter of that for tenants that have little. */
#pragma once

#include "blockd/attachment.h"
#include "common/problem.h"

struct node;

enum holding {
    HOLDING_DESCRIPTORS,
    HOLDING_MEMORY_BYTES,
    HOLDING_COUNT,
};

struct holdings {
    uint64_t of[HOLDING_COUNT];
};

/* Under the node's lock. */
struct holdings_ledger {
    struct holdings limits, held;
    uint64_t rdma_paths;                        /* that there are descriptors for */
    uint64_t tcp_connections, tcp_buffer_bytes; /* for NVMe over TCP */
    void *charges;                              /* for each attached volume; see common/index.h */
};

/* Divides the limit on descriptors and the machine's memory. */
void holdings_init(struct node *node);
void holdings_free(struct node *node);

/* Both fail with `limit_reached` if the volume's tenant may not have that much more. */
int holdings_admit_attachment_locked(struct node *node, const struct tenant *tenant,
                                     const struct volume *volume, struct problem *problem);
int holdings_admit_growth(struct node *node, const char *volume_id, uint64_t size_bytes,
                          struct problem *problem);

/* Call these after a volume's attachments or its size have changed. They may pass the limits. */
void holdings_recount_locked(struct node *node, const struct volume *volume);
void holdings_recount(struct node *node, const char *volume_id);
