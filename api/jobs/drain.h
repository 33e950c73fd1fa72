/* Emptying a node of what is in its own pools. What is in shared pools is left to handover.h. */
#pragma once

/* A job for a crew. Begins the next few moves, if any volumes are detached and have somewhere to
 * go. */
void drain_node(void *api, const char *node_id);
