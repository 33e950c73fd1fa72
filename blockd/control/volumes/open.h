/* Opening volumes for their attachments. */
#pragma once

#include "blockd/control/node.h"

/* Opens the volume unless it is in use already. The caller has claimed it, or is alone. One that
 * cannot be opened comes out without a store, and also failed unless its pool is missing. -ENOENT
 * means that there is no such one. */
int volume_acquire(struct node *node, const char *id, struct volume **volume);

/* Says why a volume that has been acquired cannot be used, or returns 0. */
int volume_require_usable(struct node *node, struct volume *volume);

/* Opens an attached volume whose pool has been missing. */
void volume_resume(struct node *node, const char *id);

/* Whether a killed server may still have IO under way on it. */
bool volume_is_held_elsewhere(struct node *node, const struct volume *volume);
void volume_release(struct node *node, struct volume *volume);
void volumes_free_all(struct node *node);
