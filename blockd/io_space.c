/* A change that gets no claim at once may be an overwrite, which needs none. So the store is asked
 * first, and only a change that needs space waits for the guard. */
#include "blockd/io_space.h"

#include <assert.h>

#include "blockd/store/guard/guard.h"

/* A request that waits is not in the store, so its room is free. */
static_assert(sizeof(struct space_waiter) <= sizeof(((struct store_io *)NULL)->room), "it fits");

static struct space_waiter *waiter_of(struct io *io)
{
    return (struct space_waiter *)io->request.room;
}

static struct io *io_of(struct space_waiter *waiter)
{
    return CONTAINER_OF((void *)waiter, struct io, request.room);
}

static struct space_claim claim_of(const struct io *io)
{
    const struct volume *volume = io->attachment->volume;

    return space_claim_for(volume->account, &io->request, volume->thick);
}

static void send_with(struct io *io, enum io_space space)
{
    struct store *store = io->attachment->volume->store;

    io->space = space;
    io->request.only_asks = space == IO_ASKS_FOR_SPACE;
    if (io->request.only_asks)
        RELAXED_STORE(&store->owner, io->attachment->volume->qos.share);
    store->submit(store, io->attachment->port->ring, &io->request);
}

void io_space_submit(struct io *io)
{
    const struct space_claim claim = claim_of(io);

    if (!claim.bytes)
        send_with(io, IO_HAS_NO_CLAIM);
    else
        send_with(io, space_claim_try(&claim) ? IO_HAS_CLAIM : IO_ASKS_FOR_SPACE);
}

static void go_on(struct message *message)
{
    struct space_waiter *waiter = CONTAINER_OF(message, struct space_waiter, message);
    struct io *io = io_of(waiter);

    if (waiter->status == 0) {
        send_with(io, IO_HAS_CLAIM);
        return;
    }
    io->request.sync_failed = false;
    io->request.done(&io->request, waiter->status);
}

static void return_to_worker(struct space_waiter *waiter)
{
    mailbox_post(&io_of(waiter)->attachment->port->ring->mailbox, &waiter->message, go_on);
}

/* If the store cannot answer, the change itself will find out what is wrong. */
static void take_answer(struct io *io, int status)
{
    io->space = IO_HAS_NO_CLAIM;
    io->request.only_asks = false;
    if (status != -ENOSPC) {
        send_with(io, IO_NEEDS_NO_SPACE);
        return;
    }
    *waiter_of(io) = (struct space_waiter){.claim = claim_of(io), .decided = return_to_worker};
    space_claim_await(waiter_of(io));
}

bool io_space_complete(struct io *io, int status)
{
    if (io->space == IO_ASKS_FOR_SPACE) {
        take_answer(io, status);
        return false;
    }
    const struct space_claim claim = claim_of(io);
    if (claim.kind == CLAIM_METADATA)
        space_account_note_discard(claim.account);
    if (io->space == IO_HAS_CLAIM)
        space_claim_end(&claim);
    io->space = IO_HAS_NO_CLAIM;
    return true;
}
