/* The agent's work for the volumes that are staged here, whenever no berth-agent does it. For the
 * main thread. */
#pragma once

#include "host/agent/keeper.h"

void upkeep_init(struct keeper *keeper, const struct options *options);

/* Call it every KEEPER_TURN_MS. It gives a line for the operator. */
void upkeep_take_turn(struct keeper *keeper, char *status, size_t size);
