/* Deletes volumes, and what their unfinished copies have left behind. */
#pragma once

#include "blockd/control/state/change.h"

/* The caller of these three holds the object lock of the ID. */
int volume_delete(struct node *node, const struct change *change, uint64_t term);
int volume_destroy_in(struct pool *pool, const char *id, uint64_t term);
int volume_drop_copies(struct node *node, const struct change *change);

/* Aborts the copies whose target is `id`: in `own`, which may be NULL, and in each pool that may
 * have held the source. */
void volume_abort_copies(struct node *node, const char *id, const struct pool *own);
