/* The table `subscriptions`: which nodes know of which tenants and policies. A node hears of one
 * only when it has a use for it, so that a change costs a message only for each node that it
 * concerns.
 */
#pragma once

#include "api/catalog/sql/adoption.h"

/* Records a change for the node, unless it has subscribed already or the ID is empty. */
int subscriptions_add(struct sql_db *db, const char *node_id, const char *id);

/* Subscribes a volume's node to the volume's tenant, and to the policies of both. */
int subscriptions_follow_volume(struct sql_db *db, const char *volume_id);

/* Records a change for every subscriber. A tenant's change brings its policy along. */
int subscriptions_notify(struct sql_db *db, const char *id);

/* Records a tombstone for every subscriber, and forgets them. */
int subscriptions_end(struct sql_db *db, const char *id);

int subscriptions_forget_node(struct sql_db *db, const char *node_id);

int subscriptions_exist(struct sql_db *db, const char *id);
int subscriptions_list_reachable_nodes(struct sql_db *db, const char *id, json_t **node_ids);
int subscriptions_list_tenants(struct sql_db *db, const char *node_id, json_t **tenant_ids);

int subscriptions_adopt(struct sql_db *db, const struct adoption *adoption);
