/* Noticing that a volume's data is gone or cut short. Nothing may grow, copy or serve such a
 * volume, since what is missing would turn into zeros. It counts as whole again once its data is
 * back. */
#pragma once

#include "blockd/control/volumes/records.h"

/* STORE_DAMAGED unless the pool has that much data under the ID. */
int damage_inspect(struct pool *pool, const char *id, uint64_t size_bytes);

/* Likewise, and remembers the finding. The caller has claimed the volume. */
int damage_require_none(struct node *node, struct volume_record *record);
void damage_look_for(struct node *node, const char *id);
