/* How the objects that live on a node move through their states once they have been added:
 *
 *     volume      creating  -> available -> deleting  -> gone
 *     snapshot    creating  -> available -> deleting  -> gone
 *     session     starting  -> active    -> ending    -> gone
 *     attachment  attaching -> attached  -> detaching -> gone
 *
 * The node's confirmation makes the first move and the last. An undo skips the second state, since
 * a creation that was never confirmed may still have reached the node. A volume also leaves
 * `available` for `growing` and `rolling_back`, until the node has confirmed that change or its
 * undo, for `moving` and for `deleted`. Tenants, policies and pool capacities go to the node too,
 * but have no such states. All of this runs inside a transaction. */
#pragma once

#include "api/catalog/outbox.h"

/* Gives a change that has to be confirmed before this one is sent, or -ENOENT. */
int lifecycle_prerequisite(struct sql_db *db, const struct change *change, struct change *first);

/* Gives the session that is ending because this attachment has gone, or -ENOENT. */
int lifecycle_ended_session(struct sql_db *db, const char *attachment_id, char session_id[ID_SIZE]);

/* For a change that the node is still copying. */
int lifecycle_note_progress(struct sql_db *db, const char *id, int percent);

/* Does nothing if the change has been confirmed or replaced meanwhile. */
int lifecycle_confirm(struct sql_db *db, const struct change *change, const json_t *reply);

/* Gives a volume, a snapshot or an attachment its tombstone, unless it has one or is gone. */
int lifecycle_delete(struct sql_db *db, const char *id);

/* The same, but only if its creation is still unconfirmed. A volume gives up its name and its
 * charge at once. Returns 1 if there was something to undo. */
int lifecycle_undo_creation(struct sql_db *db, const char *id);

/* Takes back a growth or a rollback that the node has refused with `code`, and returns the same. */
int lifecycle_undo_change(struct sql_db *db, const char *id, const char *code);
