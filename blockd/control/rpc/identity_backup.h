/* The node's part of a backup: its identity, its keys and its IO counts for billing. Sessions and
 * attachments are left out, because restoring old ones would revive spent credentials and lift
 * fences. */
#pragma once

#include "blockd/control/node.h"
#include "common/http/exchange.h"

int rpc_get_backup(struct http_exchange *exchange);

/* Takes the identity in the file that --restore names. */
int node_read_backup(struct node *node, struct error *error);
