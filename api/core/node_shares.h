/* Divides a tenant's quotas and QoS limits among the nodes of a cluster, by the rules in
 * quota/shares.h. A share travels in the tenant's message, so it is ordered, repeated and stored
 * like any change. All of this runs inside a transaction. */
#pragma once

#include "common/sql/sql.h"
#include "model/session.h"

/* For a session that is about to connect. Its node gets first call on what is spare. */
int node_shares_enter(struct sql_db *db, const struct session *session);

/* For a session that is about to be removed. */
int node_shares_leave(struct sql_db *db, const struct session *session);

/* After a change to a tenant or a policy. */
int node_shares_reconsider(struct sql_db *db, const char *id);

int node_shares_divide_if_unbalanced(struct sql_db *db, const char *tenant_id);

/* Assumes nothing about what the node holds, as after an adoption. */
int node_shares_start_afresh(struct sql_db *db, const char *node_id);

int node_shares_note_demand(struct sql_db *db, const char *tenant_id, const char *node_id,
                            const json_t *demand);

/* The node has confirmed the tenant's newest message. `demand` is NULL unless that had a share. */
int node_shares_confirm(struct sql_db *db, const char *tenant_id, const char *node_id,
                        const json_t *demand);
