#include "blockd/attachment.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "common/log.h"

static bool is_ordered(const struct io *io)
{
    return store_op_changes(io->request.op) || io->request.op == STORE_MAP;
}

/* Changes to the same place run in the order of their arrival. A client that has lost a path sends
 * its writes again, or gives up on them and writes newer data, while the old ones may still be in
 * the store. Maps take turns too, so that a flood of them cannot hold up a neighbour's. */
static bool take_turns(const struct store_io *a, const struct store_io *b)
{
    if (a->op == STORE_MAP || b->op == STORE_MAP)
        return a->op == b->op;
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static bool has_failed(struct volume *volume)
{
    return atomic_load_explicit(&volume->failed, memory_order_relaxed);
}

static void start(struct attachment *attachment, struct io *io)
{
    struct store *store = attachment->volume->store;

    store->submit(store, attachment->ring, &io->request);
}

/* Returns whether this one can start now. */
static bool enter_order(struct attachment *attachment, struct io *io)
{
    io->blockers = 0;
    list_for_each (struct io, earlier, &attachment->ordered, link)
        io->blockers += take_turns(&earlier->request, &io->request);
    list_append(&attachment->ordered, &io->link);
    attachment->waiting += io->blockers > 0;
    return !io->blockers;
}

/* Whatever takes turns with one that has run came after it, and has counted it. */
static void leave_order(struct attachment *attachment, struct io *io)
{
    list_remove(&io->link);
    if (!attachment->waiting)
        return;
    list_for_each (struct io, later, &attachment->ordered, link) {
        if (take_turns(&io->request, &later->request) && --later->blockers == 0) {
            attachment->waiting--;
            start(attachment, later);
        }
    }
}

static int translate_failure(struct attachment *attachment, const struct io *io, int status)
{
    struct volume *volume = attachment->volume;

    if (io->request.sync_failed) {
        /* The kernel reports a lost write once, so the next flush would succeed and lie. */
        if (!atomic_exchange(&volume->failed, true))
            log_error("volume %s may have lost writes and has been stopped: %s; repair its pool, "
                      "then restart berth-blockd",
                      volume->id, strerror(-status));
        return -EREMOTEIO;
    }
    if (!attachment->has_logged_failure)
        log_error("IO on volume %s failed: %s", volume->id, strerror(-status));
    attachment->has_logged_failure = true;
    return status == -ENOSPC || status == -EDQUOT ? -ENOSPC : -EREMOTEIO;
}

static void finish(struct store_io *request, int status)
{
    struct io *io = CONTAINER_OF(request, struct io, request);
    struct attachment *attachment = io->attachment;

    if (status < 0)
        status = translate_failure(attachment, io, status);
    else if (has_failed(attachment->volume))
        status = -EREMOTEIO;
    if (is_ordered(io))
        leave_order(attachment, io);
    io->done(io, status);
    if (--attachment->unfinished == 0 && attachment->fenced)
        latch_open(&attachment->quiet);
}

static int check(const struct attachment *attachment, const struct io *io)
{
    const struct store_io *request = &io->request;
    struct volume *volume = attachment->volume;

    if (has_failed(volume))
        return -EREMOTEIO;
    if (store_op_changes(request->op) && attachment->mode == ACCESS_READ_ONLY)
        return -EROFS;
    if (request->op == STORE_FLUSH)
        return 0;
    if (!request->bytes || ((request->offset | request->bytes) & (volume->block_bytes - 1)) ||
        request->offset > volume->size_bytes ||
        request->bytes > volume->size_bytes - request->offset)
        return -EINVAL;
    return 0;
}

void attachment_submit(struct attachment *attachment, struct io *io)
{
    int status = check(attachment, io);

    assert(!attachment->fenced);
    if (status < 0) {
        io->done(io, status);
        return;
    }
    io->attachment = attachment;
    io->request.done = finish;
    io->request.durable |= !attachment->write_back;
    attachment->unfinished++;
    if (!is_ordered(io) || enter_order(attachment, io))
        start(attachment, io);
}

void attachment_leave(struct attachment_user *user)
{
    list_remove(&user->link);
}

void attachment_fence(struct attachment *attachment)
{
    attachment->fenced = true;
    list_for_each (struct attachment_user, user, &attachment->users, link) {
        attachment_leave(user);
        user->evicted(user);
    }
    if (!attachment->unfinished)
        latch_open(&attachment->quiet);
}
