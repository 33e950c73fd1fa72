/* Once the node has joined a cluster, it listens for berth-api over TLS. Each side knows the
 * other by the pin of its key. */
#pragma once

#include "blockd/control/node.h"

int cluster_make_key(struct node *node, struct error *error);

/* Starts the listener if the node has joined a cluster and is not listening yet. Logs a failure. */
void cluster_listen_if_joined(struct node *node);
void cluster_stop_listening(struct node *node);

/* The two steps of joining. The caller holds `membership_lock`. */
int cluster_listen_at(struct node *node, const char *address, struct error *error);
int cluster_store_membership(struct node *node, const char *address, const char *pin);
