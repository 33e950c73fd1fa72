/* What volumes and snapshots share about their place. `collection` is one of the tenant's. */
#pragma once

#include "cli/core/request.h"

#define PLACE_OPTIONS (WITH(POOL) | WITH(ZONE) | WITH(NODE))

int place_options(struct invocation *call, json_t *body);

int request_move(struct invocation *call, const char *collection, const struct column *columns);
int cancel_move(struct invocation *call, const char *collection);
