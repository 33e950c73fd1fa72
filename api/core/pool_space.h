/* How much more a pool takes. Thick volumes have their space to themselves, and thin ones and
 * snapshots may add up to the rest times the overcommit ratio. */
#pragma once

#include "api/http/request.h"
#include "common/units.h"

#define VOLUME_UNIT_BYTES (4 * KIB)
#define VOLUME_MAX_BYTES (1024 * TIB)

struct pool_room {
    char node_id[ID_SIZE], name[NODE_TEXT_MAX_BYTES + 1];
    char shared_id[NODE_TEXT_MAX_BYTES + 1]; /* empty unless nodes share the pool */
    uint64_t thin_bytes, thick_bytes, max_volume_bytes, block_bytes;
    bool is_full, is_missing, has_reflinks;
};

/* Refuses unless the node is there, and has the pool. */
int capacity_find_pool(struct request *request, const char *node_id, const char *name,
                       struct pool_room *room);

int capacity_require_present(struct request *request, const struct pool_room *room);

/* Refuses to give a volume `added_bytes` more, which would make it `size_bytes`. */
int capacity_check(struct request *request, const struct pool_room *room, bool thick,
                   uint64_t size_bytes, uint64_t added_bytes);

int capacity_list(struct request *request);
