/* The protocols with which a volume can be attached, and what each can do. Code asks for a trait,
 * and never for the protocol's name. */
#pragma once

#include <stdbool.h>

/* In place of a protocol's name, it asks the API to choose. */
#define AUTO_PROTOCOL "auto"

/* From the best to the worst, which is the order in which "auto" tries them. */
enum protocol {
    PROTOCOL_RNBD,
    PROTOCOL_NVME_RDMA,
    PROTOCOL_NVME_TCP,
    PROTOCOL_NBD,
    PROTOCOL_COUNT,
};

enum protocol_trait {
    PROTOCOL_NEEDS_HOST = 1 << 0,
    PROTOCOL_SHARES_SESSIONS = 1 << 1, /* without it, each attachment has its own session */
    PROTOCOL_HAS_CREDENTIALS = 1 << 2, /* of a session; without it, each attachment has a secret */
    PROTOCOL_USES_RDMA = 1 << 3,       /* its sessions count against `memory_regions` */
    PROTOCOL_IS_NVME = 1 << 4,
    PROTOCOL_FUSES_READS = 1 << 5,
    PROTOCOL_HAS_QUEUES = 1 << 6, /* its sessions count against `queue_pairs` and `pinned_bytes` */
};

extern const char *const protocol_names[];

bool protocol_has(enum protocol protocol, enum protocol_trait trait);

/* A bit for each protocol that has the trait. */
unsigned protocols_with(enum protocol_trait trait);

/* The lists of listeners that a node reports. Each protocol is served on one of them. */
enum listener_kind {
    LISTENERS_RDMA,
    LISTENERS_NVME,
    LISTENERS_NVME_TCP,
    LISTENERS_NBD,
    LISTENER_KIND_COUNT,
};

enum listener_kind protocol_listeners(enum protocol protocol);
