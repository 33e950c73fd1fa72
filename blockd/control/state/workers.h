/* The node's workers: where they run, how busy they are, and which of them gets a new session. */
#pragma once

#include "blockd/control/node.h"

/* Call it once the listeners are open. */
int workers_start(struct node *node, struct error *error);

/* Starts the transport's thread on the CPUs near the cards. It allocates the paths' queues, and
 * Linux takes memory from the node of the thread that first touches it. */
int workers_start_transport(struct node *node);

/* Call it every few seconds. */
void workers_measure_locked(struct node *node);

struct worker *workers_choose_locked(struct node *node);

/* Returns a new array, or NULL without memory. */
json_t *workers_describe(struct node *node);
