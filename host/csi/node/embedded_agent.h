/* Does the agent's work for the volumes that are staged here, whenever no berth-agent is running.
 * Only the main thread may call these functions. */
#pragma once

#include "host/agent/reconciler.h"

void embedded_agent_init(struct reconciler *reconciler, const struct options *options);

/* Call it every RECONCILER_TICK_MS. It writes a line of status for the operator. */
void embedded_agent_tick(struct reconciler *reconciler, char *status, size_t size);
