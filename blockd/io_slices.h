/* The last part of an IO's way: it waits for room in its tenant's window, which may let it pass to
 * the store in several slices. Only for attachment.c. */
#pragma once

#include "blockd/attachment.h"

enum {
    IO_DROPPED = 1 /* in place of the store's status, for an IO that has not run */
};

void io_send_to_store(struct attachment *attachment, struct io *io);

/* The request's `done`. One that has another `done` calls io_leave_store() from that. */
void io_store_done(struct store_io *request, int status);
void io_leave_store(struct attachment *attachment, struct io *io);

/* attachment.c. For an IO whose last slice has ended. */
void io_finish(struct store_io *request, int status);

static inline bool io_moves_data(const struct io *io)
{
    return io->throttled.request.bytes;
}

static inline bool io_is_unwanted(const struct io *io)
{
    return io->is_abandoned || io->attachment->fenced;
}

static inline void io_begin_throttled(struct attachment *attachment, struct io *io)
{
    io->throttled_ns -= attachment->port->now_ns;
    list_append(&attachment->throttled, &io->throttled_link);
}

static inline void io_end_throttled(struct io *io)
{
    list_remove(&io->throttled_link);
    io->throttled_ns += io->attachment->port->now_ns;
}
