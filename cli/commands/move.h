/* The options and the move command that volumes and snapshots share for their placement.
 * `collection` is "volumes" or "snapshots". */
#pragma once

#include "cli/core/request.h"

#define PLACE_OPTIONS (WITH(POOL) | WITH(ZONE) | WITH(NODE))

int place_options(struct invocation *call, json_t *body);

int request_move(struct invocation *call, const char *collection, const struct column *columns);
int cancel_move(struct invocation *call, const char *collection);
