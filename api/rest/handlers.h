/* The handlers of the routes. Each reads its request, runs an operation, and makes the reply. */
#pragma once

#include "api/http/request.h"

typedef int handler(struct request *request);

/* volumes.c. Where the path names a snapshot, a handler for volumes takes that. */
handler create_volume, create_snapshot, get_volume, update_volume, roll_back_volume;
handler list_volumes, list_snapshots, list_deleted_volumes;
handler delete_volume, delete_snapshot, purge_volume, restore_volume, clear_volume_failure;
handler move_volume, cancel_move;

/* attachments.c */
handler create_attachment, get_attachment, list_attachments, list_attachments_of_host;
handler delete_attachment, delete_attachments;

/* sessions.c */
handler list_sessions, get_session, issue_credential;

/* tenants.c */
handler create_tenant, list_tenants, get_tenant, update_tenant, delete_tenant;

/* tenant_defaults.c */
handler get_tenant_defaults, update_tenant_defaults;

/* policies.c */
handler create_policy, list_policies, get_policy, update_policy, delete_policy;

/* hosts.c */
handler create_host, list_hosts, list_hosts_of_tenant, get_host, update_host, delete_host;
handler report_abilities, allow_tenant, disallow_tenant;

/* tokens.c. The owner is the tenant or the host in the path, or else the operator. */
handler create_token, list_tokens, revoke_token;

/* nodes.c */
handler get_readiness, list_nodes, get_node, update_node, retire_node, offer_join, join_node;
handler get_workers;

/* pools.c */
handler list_pools, get_pool, update_pool, measure_pool, abandon_pool, list_capacity;

/* usage.c and audit.c. A list is of the tenant in the path, or else of all. */
handler get_tenant_usage, get_volume_usage, list_activity, get_metering, list_metering, list_audit;

/* maintenance.c */
handler create_backup, run_adoption, run_check, delete_orphan;

/* metrics.c and openapi.c */
handler get_metrics, get_openapi;
