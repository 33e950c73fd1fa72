/* Deletes volumes and snapshots. A volume can be kept for a while, and restored in that time. */
#pragma once

#include "api/core/op.h"

/* With `purges`, the volume is not kept. A snapshot never is. */
int volume_delete(struct op *op, const char *id, bool purges);

/* For a name that the tenant has no volume or snapshot of. Succeeds if it is safe to say that the
 * object is gone. With `purges`, the ID of a kept volume ends that volume. */
int volume_delete_missing(struct op *op, const char *tenant_id, enum object_kind kind,
                          const char *name, bool purges);

/* Ends a deleted volume that is being kept. It refuses a volume that has not been deleted. */
int volume_purge(struct op *op, const char *tenant_id, const char *id);

/* With a NULL name, it gets its old one. It returns inside a transaction. */
int volume_restore(struct op *op, const char *tenant_id, const char *id, const char *name);
