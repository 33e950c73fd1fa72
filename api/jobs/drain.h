/* Empties a node's own pools. What it has in shared pools is left to failover.h. */
#pragma once

/* The job. It begins the next few moves, if any volumes are detached and have somewhere to go. */
void drain_node(void *service, const char *node_id);
