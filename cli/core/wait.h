/* For requests whose work may go on after the API has answered. The wait has no time limit, as long
 * as the API keeps answering. */
#pragma once

#include "cli/core/request.h"

#define PROGRESS_COLUMN                                                                            \
    {                                                                                              \
        "PROGRESS", "progress_percent", .format = CELL_PERCENT                                     \
    }

/* Sends a request that makes or changes an object of the tenant's `collection`, waits for it unless
 * --no-wait is given, and prints the object. Fails if the work is undone. */
int request_and_wait(struct invocation *call, const char *method, struct client_path path,
                     const json_t *body, const char *collection, const struct column *columns);

/* Waits while the object is being deleted, unless --no-wait is given. */
int await_deletion(struct invocation *call, struct client_path path);
