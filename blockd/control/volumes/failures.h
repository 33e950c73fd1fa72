/* Records which volumes may have lost writes. */
#pragma once

#include "blockd/control/state/change.h"

/* If the volume may have lost writes, stores that, so that it stays failed after a restart. */
void failure_store_locked(struct node *node, struct volume *volume);

/* Lets a failed volume serve IO again. It must be detached. */
int failure_clear(struct node *node, const struct change *change);

/* Makes the cached writes of a write-back volume durable, or else fails the volume. It blocks. */
void volume_sync_cache(struct volume *volume);

/* Between these two calls, a write-back volume fails as soon as its pool can no longer flush, even
 * if it has no IO of its own. */
void volume_watch_cache(struct volume *volume, struct store *store);
void volume_unwatch_cache(struct volume *volume);

/* Failures are recorded between these two calls. Stop the recorder after the workers: it first
 * syncs all volumes. */
int failure_recorder_start(struct node *node);
void failure_recorder_stop(struct node *node);
