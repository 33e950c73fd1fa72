/* Giving sessions and volumes up to another node. Their clients must not take that for a detach, so
 * they lose their paths and get EIO, both of which dm-multipath waits out. */
#pragma once

#include "blockd/control/state/change.h"

/* Both take a tombstone with `has_moved`, and keep all data. */
int session_hand_over(struct node *node, const struct change *change);
int volume_hand_over(struct node *node, const struct change *change);
