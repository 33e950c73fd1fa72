/* Backs up the catalog, with the cluster's key and the nodes' keys. */
#pragma once

#include "api/core/op.h"

/* Gives the descriptor of a file that has no name. */
int catalog_back_up(struct op *op, int *fd);
