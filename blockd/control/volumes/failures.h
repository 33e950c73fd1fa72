/* Remembering the volumes that may have lost writes. */
#pragma once

#include "blockd/control/state/change.h"

/* Makes a failure that may have lost writes outlast a restart. */
void failure_store_locked(struct node *node, struct volume *volume);
int failure_clear(struct node *node, const struct change *change);

/* Makes what a write-back volume has in its cache durable, or fails the volume. It blocks. */
void volume_sync_cache(struct volume *volume);

/* Failures are recorded between these two. The second syncs all, once the workers have stopped. */
int failure_recorder_start(struct node *node);
void failure_recorder_stop(struct node *node);
