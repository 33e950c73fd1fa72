/* What happens to an object when its node confirms a change, and when a change is taken back.
 * model/ has the states of each kind. A confirmation ends an object's first state, and removes an
 * object that is in its last. All of this runs inside a transaction. */
#pragma once

#include "api/catalog/outbox.h"

/* For a change that the node is still copying. */
int lifecycle_note_progress(struct sql_db *db, const char *id, int percent);

/* Does nothing if the change has been confirmed or replaced meanwhile. `reply` may be NULL. */
int lifecycle_confirm(struct sql_db *db, const struct change *change, const json_t *reply);

/* Gives a volume, a snapshot or an attachment its tombstone, unless it has one or is gone. */
int lifecycle_delete(struct sql_db *db, const char *id);

/* Takes back a creation that is unconfirmed, or a growth or a rollback that the node has refused
 * with `code`. Returns 1 if there was something to undo. A session is undone by the removal of its
 * last attachment, and a change of settings never is. */
int lifecycle_undo(struct sql_db *db, const char *id, const char *code);

/* Removes a session from the catalog at once. */
int lifecycle_remove_session(struct sql_db *db, const char *id);

/* For a tenant that has no volumes or sessions left. The reconciler tells the nodes. */
int lifecycle_remove_tenant(struct sql_db *db, const char *id);
