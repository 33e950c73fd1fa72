/* The table `shares`: what each node of a cluster has of a tenant's quotas and QoS limits. A node
 * has a row while it has sessions of the tenant, and a share in it if the tenant has limits. */
#pragma once

#include <jansson.h>

#include "common/id.h"
#include "common/sql/sql.h"
#include "model/session.h"
#include "quota/shares.h"

struct node_share {
    char node_id[ID_SIZE];
    bool has_share, is_unconfirmed;
    struct claimant claimant;
};

/* Gives a new array, in which the node that has asked for more last comes first. The caller frees
 * it even on failure. */
int shares_load_all(struct sql_db *db, const char *tenant_id, struct node_share **shares,
                    size_t *count);

/* Does not count the sessions, since that takes longer the more there are. */
int shares_load(struct sql_db *db, const char *tenant_id, const char *node_id,
                struct node_share *share);

/* Gives the tenants that have rows, of those with this ID or this policy. */
int shares_list_tenants(struct sql_db *db, const char *id, json_t **tenant_ids);

/* Adds the row if it is missing, and gives the node first call on what is spare. */
int shares_ask(struct sql_db *db, const char *tenant_id, const char *node_id, bool has_limits);

/* Stores the claimant's share, and the most that the node may hold until it has confirmed that. */
int shares_store(struct sql_db *db, const char *tenant_id, const char *node_id,
                 const struct claimant *claimant);
int shares_store_held(struct sql_db *db, const char *tenant_id, const char *node_id,
                      const struct quota_amounts *held);
int shares_store_demand(struct sql_db *db, const char *tenant_id, const char *node_id,
                        const struct demand *demand, bool asks_for_more);

/* For a tenant that no longer has limits. Gives the nodes that had a share. */
int shares_withdraw_all(struct sql_db *db, const char *tenant_id, json_t **node_ids);

int shares_remove(struct sql_db *db, const char *tenant_id, const char *node_id);

/* Removes the row unless the tenant has another session on that node. */
int shares_remove_with_session(struct sql_db *db, const struct session *session);

int shares_forget_node(struct sql_db *db, const char *node_id);

/* Adds an empty row for each tenant that has sessions on the node. */
int shares_add_for_sessions(struct sql_db *db, const char *node_id);
