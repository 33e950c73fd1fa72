/* What each node of a cluster has of a tenant's quotas and QoS limits; quota/shares.h has the
 * rules. A node has a share while it has sessions of the tenant. It travels in the tenant's
 * message, so it is ordered, repeated and stored like any change. */
#pragma once

#include "api/nodes/client.h"

/* All but the last run inside a transaction. */

/* For a session that is about to connect. Its node gets first call on what is spare. */
int shares_enter(struct sql_db *db, const char *tenant_id, const char *node_id);

/* For a session that is about to be removed. */
int shares_leave(struct sql_db *db, const char *session_id);

/* After a change to a tenant or a policy. */
int shares_reconsider(struct sql_db *db, const char *id);

/* After a node has come or gone. */
int shares_reconsider_node(struct sql_db *db, const char *node_id);

/* Assumes nothing about what the node holds, as after an adoption. */
int shares_start_afresh(struct sql_db *db, const char *node_id);

int shares_note_demand(struct sql_db *db, const char *tenant_id, const char *node_id,
                       const json_t *demand);

/* The node has confirmed the tenant's newest message. `demand` is NULL unless that had a share. */
int shares_confirm(struct sql_db *db, const char *tenant_id, const char *node_id,
                   const json_t *demand);

/* Divides and tells the nodes, until nothing is left to hand on. What fails is left to the
 * reconciler, and sets no problem. */
void shares_settle(struct node_visit *visit, const char *tenant_id);
