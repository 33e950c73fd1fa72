/* Deleting volumes, and what their unfinished copies have left. */
#pragma once

#include "blockd/control/state/change.h"

/* The caller has claimed the ID. */
int volume_delete(struct node *node, const struct change *change, uint64_t term);
int volume_destroy_in(struct pool *pool, const char *id, uint64_t term);
int volume_drop_copies(struct node *node, const struct change *change);

/* In `own`, which may be NULL, and in the local pools, which may have held the source. */
void volume_abort_copies(struct node *node, const char *id, const struct pool *own);
