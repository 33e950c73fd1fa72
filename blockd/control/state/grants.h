/* Records what each session has been granted and what it uses, in the ledgers of its tenant and of
 * the node. admit/ decides what to grant. */
#pragma once

#include "blockd/control/node.h"

/* An NBD attachment counts as one session while it is connected, and reserves nothing else. */
extern const struct quota_amounts nbd_session_grant;

/* Stores the grant in the database, and then updates the ledgers. */
int grant_set_locked(struct node *node, struct session *session,
                     const struct quota_amounts *granted);

/* Updates only the ledgers. */
void grant_restore_locked(struct node *node, struct session *session,
                          const struct quota_amounts *granted);

/* Also releases the grant if the client has closed its devices and left. */
void grant_record_use_locked(struct node *node, struct session *session,
                             const struct quota_amounts *used);

/* Marks the session as ended. Its grant is released once its last path has gone. */
void grant_end_locked(struct node *node, struct session *session);

void grant_nbd_joined_locked(struct node *node, struct session *session);
void grant_nbd_left_locked(struct node *node, struct session *session);
