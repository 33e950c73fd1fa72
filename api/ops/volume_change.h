/* Changes, grows and rolls back volumes, and clears their failures. A change and a rollback return
 * inside a transaction. */
#pragma once

#include "api/core/op.h"

/* Takes a volume or a snapshot from volume_load_available(), and a copy of it with the changes. */
int volume_change(struct op *op, const struct volume *old, struct volume *new);

int volume_roll_back(struct op *op, const char *id, const char *snapshot_id);
int volume_clear_failure(struct op *op, const char *id);
