/* Opening volumes for their attachments. */
#pragma once

#include "blockd/control/node.h"

/* Takes a reference to the volume, and opens it unless it is already open. The caller holds the
 * volume's object lock, unless the node is still starting. A volume that cannot be opened is
 * returned without a store, and is also marked as failed unless its pool is missing. Returns
 * -ENOENT if there is no such volume. */
int volume_acquire(struct node *node, const char *id, struct volume **volume);

/* Returns 0 if an acquired volume can be used, and otherwise the reason why not. */
int volume_require_usable(struct node *node, struct volume *volume);

/* Opens an attached volume whose pool has been missing. */
void volume_resume(struct node *node, const char *id);

/* Whether a killed berth-blockd may still have IO in flight on the volume. */
bool volume_is_held_elsewhere(struct node *node, const struct volume *volume);
void volume_release(struct node *node, struct volume *volume);
void volumes_free_all(struct node *node);
