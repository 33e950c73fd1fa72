/* How the objects that live on a node move through their states once they have been added:
 *
 *     volume      creating  -> available -> deleting  -> gone
 *     session     starting  -> active    -> ending    -> gone
 *     attachment  attaching -> attached  -> detaching -> gone
 *
 * The node's confirmation makes the first move and the last. An undo skips the second state, since
 * a creation that was never confirmed may still have reached the node. Tenants, policies and pool
 * capacities go to the node too, but have no states. All of this runs inside a
 * transaction. */
#pragma once

#include "api/changes.h"

/* The collection in the node protocol that an object belongs to: "volumes" and so on. */
const char *lifecycle_collection(const char *id);

/* Gives the object that the node must have before this one, or -ENOENT. */
int lifecycle_prerequisite(sqlite3 *db, const char *id, char prerequisite_id[ID_SIZE]);

/* Gives the session that is ending because this attachment has gone, or -ENOENT. */
int lifecycle_ended_session(sqlite3 *db, const char *attachment_id, char session_id[ID_SIZE]);

/* Gives the object's unconfirmed change and its message, or -ENOENT. */
int lifecycle_next_message(sqlite3 *db, const char *id, struct change *change, json_t **message);

/* Does nothing if the change has been confirmed or replaced meanwhile. */
int lifecycle_confirm(sqlite3 *db, const struct change *change);

/* Gives a volume or an attachment its tombstone, unless it has one or is gone. */
int lifecycle_delete(sqlite3 *db, const char *id);

/* The same, but only if its creation is still unconfirmed. A volume gives up its name and its
 * charge at once. */
int lifecycle_undo(sqlite3 *db, const char *id);
