/* Remembering the volumes that may have lost writes. */
#pragma once

#include "blockd/control/state/change.h"

/* Makes a failure that may have lost writes outlast a restart. */
void health_record_failure_locked(struct node *node, struct volume *volume);
int health_clear_failure(struct node *node, const struct change *change);

/* Makes what a write-back volume has in its cache durable, or fails the volume. It blocks. */
void health_sync(struct volume *volume);

/* Failures are recorded between these two. The second syncs all, once the workers have stopped. */
int health_start(struct node *node);
void health_stop(struct node *node);
