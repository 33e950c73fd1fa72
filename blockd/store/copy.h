/* One copy, and the steps in which a copier fills it. */
#pragma once

#include "blockd/store/copier.h"
#include "common/clock.h"

#define COPY_SLICE_BYTES MIB

/* All but the first two are the copier thread's own. */
struct copy_tools {
    struct pool *pool;
    copier_part_opener *open_part;
    struct ring ring; /* it is made for the first copy */
    bool has_ring;
    void *buffer; /* one slice */
    int64_t rests_until_ns;
};

struct copy {
    char id[ID_SIZE], tenant_id[ID_SIZE];
    uint64_t revision;
    struct pool *source_pool;
    struct store *from, *to;
    uint64_t bytes;   /* a multiple of a page */
    bool needs_space; /* the target is thin */
    struct space_account *account;
    uint64_t taken_bytes;   /* of the target's pool */
    int64_t rests_until_ns; /* for its source's sake; the thread's own */

    /* Under the copier's lock. */
    struct list link;
    uint64_t offset;
    int status; /* -EINPROGRESS until it has ended */
};

/* Fixes the source's point in time, and makes the target's ID.part. */
int copy_new(struct copy_tools *tools, const struct copy_request *request, struct copy **copy);
void copy_free(struct copy *copy);

/* Takes the step at `*offset`, and moves that on. Returns -EINPROGRESS if there are more. */
int copy_advance(struct copy_tools *tools, struct copy *copy, uint64_t *offset);

static inline int64_t end_of_rest(struct pool *pool, enum qos_lane lane, uint32_t bytes,
                                  int64_t began_ns)
{
    int64_t rest_ns = pool_rest_after(pool, lane, bytes, began_ns);

    return monotonic_ns() + rest_ns;
}
