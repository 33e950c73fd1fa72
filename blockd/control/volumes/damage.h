/* Detects that a volume's data is gone or truncated. Nothing may grow, copy or serve such a volume,
 * because the missing data would turn into zeros. The volume is healthy again once its data is
 * back. */
#pragma once

#include "blockd/control/volumes/records.h"

/* Returns STORE_DAMAGED unless the pool has at least `size_bytes` of data under the ID. */
int damage_inspect(struct pool *pool, const char *id, uint64_t size_bytes);

/* Inspects a volume's data, and stores the result. The caller holds the volume's object lock. */
int damage_require_none(struct node *node, struct volume_record *record);

/* Checks one volume for the pool's periodic scan. It takes the object lock itself. */
void damage_look_for(struct node *node, const char *id);
