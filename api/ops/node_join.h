/* Joins a node to the cluster. `berthctl node join` fetches an offer, has the node trust the key in
 * it, and then gives the API the node's own key. */
#pragma once

#include "api/catalog/header.h"
#include "api/core/op.h"

/* Makes the cluster's key if there is none yet. Gives the catalog's epoch and the key's pin. */
int node_offer_join(struct op *op, struct catalog_header *header);

/* Takes a record from node_new() with a name, an address, a pin and perhaps a zone. Returns 1 if
 * the node is new, and 0 if it has joined before. It returns inside a transaction. */
int node_join(struct op *op, const struct storage_node *applicant);
