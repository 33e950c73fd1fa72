/* Conditions that several operations put on a volume or a snapshot. Each refuses if its condition
 * does not hold. `action` completes "it cannot be ...", such as "attached". */
#pragma once

#include "api/core/op.h"
#include "model/tenant.h"

int volume_load_available(struct op *op, const char *id, const char *action, struct volume *volume);

int volume_require_unlost(struct op *op, const struct volume *volume);
int volume_require_unfailed(struct op *op, const struct volume *volume);

/* No snapshot, clone or rollback has yet to read it. */
int volume_require_unread(struct op *op, const char *id, const char *action);

int volume_require_detached(struct op *op, const char *id);

/* No other of its kind in its tenant has its name. */
int volume_require_free_name(struct op *op, const struct volume *volume);

/* The tenant may start another copy. */
int volume_require_copy_slot(struct op *op, const char *tenant_id);

/* Loads a tenant to which something is to be added, and which must not be on its way out. */
int tenant_load_unless_deleting(struct op *op, const char *id, struct tenant *tenant);
