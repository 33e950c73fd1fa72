/* What the main thread does while the node serves. */
#pragma once

#include "blockd/control/node.h"

/* Returns once the node is told to stop. */
int main_loop_run(struct node *node, struct configuration *config, struct error *error);
