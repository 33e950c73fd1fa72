/* Reads a disk pool that no node is serving. */
#pragma once

#include <jansson.h>

#include "blockd/store/disk/engine/disk.h"

struct offline_pool {
    struct disk *disk;
    struct disk_object *objects; /* sorted by name */
    size_t object_count;
    json_t *findings; /* the sentences of the open, up to OFFLINE_FINDINGS_MAX */
    size_t finding_count;
    bool is_salvaged; /* so nothing that it shows is certain */
};

enum {
    OFFLINE_FINDINGS_MAX = 1000
};

/* With DISK_SALVAGE it warns if it had to pass over damage. Call offline_close() whether or not
 * this succeeds. */
int offline_open(struct offline_pool *pool, const char *path, enum disk_mode mode,
                 struct error *error);
void offline_close(struct offline_pool *pool);

/* The pool's "uuid", "version", "total_bytes" and "free_bytes". */
json_t *offline_describe(const struct offline_pool *pool);
