/* Starts and cancels the move of a detached volume, or of a snapshot, into another pool or onto
 * another node. core/move_steps.h has what follows. None of these ends the transaction. */
#pragma once

#include "api/catalog/pools.h"
#include "api/core/op.h"

/* Without any constraint, a snapshot follows its volume. Returns 1 if it has begun a move, and 0 if
 * the volume is where it is wanted, or is on its way there. */
int volume_move(struct op *op, const char *id, struct placement_constraints target);

/* For a drain: moves a volume, which may be a deleted one, to any other node that will do. */
int volume_move_away(struct op *op, const char *id);

int volume_cancel_move(struct op *op, const char *id);
