/* Gets the space guard's leave for a change, just before it goes to the store. Only for
 * io_slices.c. */
#pragma once

#include "blockd/attachment.h"

/* Sends the IO's request to the store, now or later, or completes it with -ENOSPC. The volume's
 * account has to be watched. */
void io_space_submit(struct io *io);

/* The store has completed the request. Returns false if that has answered only whether it needs
 * space, and the request goes on. */
bool io_space_complete(struct io *io, int status);
