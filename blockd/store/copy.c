#include "blockd/store/copy.h"

#include "blockd/store/guard/guard.h"
#include "common/text.h"
#include "common/zeros.h"

#define DISCARD_BYTES (2 * GIB)

static int run_io(struct copy_tools *tools, struct store *store, struct store_io io)
{
    io.data = tools->buffer;
    return store_run(store, &tools->ring, &io);
}

static void note_taken(struct copy *copy, uint64_t bytes)
{
    copy->taken_bytes += bytes;
    space_account_add_unlisted(copy->account, bytes);
}

static int write_slice(struct copy_tools *tools, struct copy *copy, struct store_io io)
{
    const struct space_claim claim = space_claim_for_copy(copy->account, &io, !copy->needs_space);
    int r = space_claim_take(&claim);

    if (r < 0)
        return r;
    r = run_io(tools, copy->to, io);
    note_taken(copy, copy->needs_space ? roundup(io.bytes, tools->pool->allocation_bytes) : 0);
    space_claim_end(&claim);
    return r;
}

static int transfer(struct copy_tools *tools, struct copy *copy, uint64_t offset, uint32_t bytes)
{
    int64_t began_ns = monotonic_ns();
    int r = run_io(tools, copy->from, (struct store_io){STORE_READ, bytes, .offset = offset});

    copy->rests_until_ns = end_of_rest(copy->source_pool, QOS_READ, bytes, began_ns);
    if (copy->source_pool == tools->pool)
        tools->rests_until_ns = copy->rests_until_ns;
    if (r < 0 || is_all_zeros(tools->buffer, bytes))
        return r;
    began_ns = monotonic_ns();
    r = write_slice(tools, copy, (struct store_io){STORE_WRITE, bytes, .offset = offset});
    tools->rests_until_ns = end_of_rest(tools->pool, QOS_WRITE, bytes, began_ns);
    return r;
}

/* Copies the next piece of data or skips the next hole, and moves `*offset` past it. */
static int copy_slice(struct copy_tools *tools, struct copy *copy, uint64_t *offset)
{
    if (*offset == copy->bytes)
        return copy->to->sync(copy->to);
    int bytes = store_find_data(copy->from, &tools->ring, offset, copy->bytes, COPY_SLICE_BYTES);
    if (bytes <= 0)
        return bytes ?: -EINPROGRESS;
    *offset += bytes;
    return transfer(tools, copy, *offset - bytes, bytes) ?: -EINPROGRESS;
}

/* Frees a failed copy's space for the volumes now, instead of when its result is collected. */
static void discard_target(struct copy_tools *tools, const struct copy *copy, uint64_t end)
{
    for (uint64_t at = 0; (at = copy->to->skip_holes(copy->to, at)) < end; at += DISCARD_BYTES) {
        const struct store_io io = {STORE_ZERO, MIN(end - at, DISCARD_BYTES), at,
                                    .is_discard = true};

        if (run_io(tools, copy->to, io) < 0)
            return;
    }
}

void copy_free(struct copy *copy)
{
    if (copy->from)
        copy->from->close(copy->from);
    if (copy->to)
        copy->to->close(copy->to);
    space_account_add_unlisted(copy->account, -(int64_t)copy->taken_bytes);
    space_account_close(&copy->account);
    free(copy);
}

int copy_advance(struct copy_tools *tools, struct copy *copy, uint64_t *offset)
{
    int r = tools->has_ring ? 0 : ring_init(&tools->ring);

    tools->has_ring = r == 0;
    r = r ?: copy_slice(tools, copy, offset);
    if (r == -ENOSPC && tools->has_ring)
        discard_target(tools, copy, *offset);
    return r;
}

static int open_target(struct copy_tools *tools, const struct volume_shape *target,
                       struct copy *copy)
{
    struct space_claim claim = {copy->account, CLAIM_RESERVATION,
                                target->thick ? target->size_bytes : 0};
    int r = space_claim_take(&claim);

    if (r < 0)
        return r;
    note_taken(copy, claim.bytes);
    r = tools->open_part(
        tools->pool, &(struct volume_shape){target->id, target->size_bytes, target->thick, &claim},
        &copy->to);
    space_claim_end(&claim);
    return r;
}

/* A copy that cannot fit would use up the space that other volumes' writes need before it failed. A
 * thick source cannot be checked in advance, because only the copy shows how much of it is data. */
static int open_stores(struct copy_tools *tools, const struct copy_request *request,
                       struct copy *copy)
{
    struct pool *source = request->source_pool;
    uint64_t data_bytes = 0;
    int r = source->ops->open_copy_source(source, request, &copy->from, &data_bytes);

    r = r ?: space_account_open(tools->pool->guard, request->tenant_id, &copy->account);
    if (r == 0 && !request->source.thick && !request->target.thick)
        r = space_claim_test(&(struct space_claim){copy->account, CLAIM_COPY, data_bytes});
    return r ?: open_target(tools, &request->target, copy);
}

int copy_new(struct copy_tools *tools, const struct copy_request *request, struct copy **created)
{
    struct copy *copy = malloc(sizeof(*copy));

    if (!copy)
        return -ENOMEM;
    *copy = (struct copy){.revision = request->revision,
                          .source_pool = request->source_pool,
                          .bytes = request->source.size_bytes,
                          .needs_space = !request->target.thick,
                          .status = -EINPROGRESS};
    TEXT_SET(copy->id, request->target.id);
    TEXT_SET(copy->tenant_id, request->tenant_id);
    int r = open_stores(tools, request, copy);
    if (r < 0)
        copy_free(copy);
    else
        *created = copy;
    return r;
}
