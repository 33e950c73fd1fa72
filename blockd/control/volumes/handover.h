/* Hands sessions and volumes over to another node. Clients must not mistake that for a detach, so
 * they lose their paths and get EIO. dm-multipath waits out both. */
#pragma once

#include "blockd/control/state/change.h"

/* Both take a tombstone with `has_moved`, and keep all data. */
int session_hand_over(struct node *node, const struct change *change);
int volume_hand_over(struct node *node, const struct change *change);
