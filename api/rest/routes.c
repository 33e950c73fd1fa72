#include "api/rest/routes.h"

#include <assert.h>

#include "api/rest/handlers.h"

enum {
    ANYONE = 0,
    OPERATOR = ROLE(ROLE_OPERATOR),
    MONITOR = ROLE(ROLE_OPERATOR) | ROLE(ROLE_MONITOR),
    ADMIN = ROLE(ROLE_OPERATOR) | ROLE(ROLE_ADMIN),
    READER = ADMIN | ROLE(ROLE_READER),
    HOST = ROLE(ROLE_OPERATOR) | ROLE(ROLE_HOST),
    JOIN = ROLE(ROLE_OPERATOR) | ROLE(ROLE_JOIN),
};

enum {
    SETS = BODY | NODE_SEEN | TAGGED
};

#define AUDIT_FILTERS " since until id outcome "

// clang-format off
const struct route api_routes[] = {
    {"GET", "/readyz", ANYONE, PROBE, get_readiness, NULL},
    {"GET", "/openapi.yaml", ANYONE, 0, get_openapi, NULL},
    {"GET", "/metrics", MONITOR, NODE_SEEN, get_metrics, NULL},
    {"GET", "/v1/activity", MONITOR, PAGED, list_activity, NULL},
    {"GET", "/v1/metering", MONITOR, PAGED, list_metering, NULL},
    {"GET", "/v1/audit", OPERATOR, PAGED | ALL_EVENTS, list_audit, AUDIT_FILTERS},
    {"POST", "/v1/backups", OPERATOR, 0, create_backup, NULL},
    {"POST", "/v1/adoptions", OPERATOR, BODY | NODE_SEEN | WHILE_OUTDATED, run_adoption, NULL},
    {"POST", "/v1/checks", OPERATOR, BODY | NODE_SEEN, run_check, NULL},
    {"DELETE", "/v1/orphans/{id}", OPERATOR, NODE_SEEN, delete_orphan, " node "},

    {"POST", "/v1/tokens", OPERATOR, BODY, create_token, NULL},
    {"GET", "/v1/tokens", OPERATOR, PAGED, list_tokens, NULL},
    {"DELETE", "/v1/tokens/{token}", OPERATOR, WHILE_OUTDATED, revoke_token, NULL},

    {"GET", "/v1/nodes", OPERATOR, PAGED | NODE_SEEN, list_nodes, NULL},
    {"POST", "/v1/join-offers", JOIN, NODE_SEEN | WHILE_OUTDATED, offer_join, NULL},
    {"POST", "/v1/nodes", JOIN, BODY | WHILE_OUTDATED, join_node, NULL},
    {"GET", "/v1/nodes/{node}", OPERATOR, NODE_SEEN | TAGGED, get_node, NULL},
    {"PATCH", "/v1/nodes/{node}", OPERATOR, SETS, update_node, NULL},
    {"DELETE", "/v1/nodes/{node}", OPERATOR, NODE_SEEN | TAGGED, retire_node, " force "},
    {"GET", "/v1/nodes/{node}/workers", OPERATOR, HEALTH_SEEN, get_workers, NULL},
    {"GET", "/v1/pools", OPERATOR, PAGED | NODE_SEEN, list_pools, NULL},
    {"GET", "/v1/pools/{pool}", OPERATOR, NODE_SEEN | TAGGED, get_pool, " node "},
    {"PATCH", "/v1/pools/{pool}", OPERATOR, SETS, update_pool, " node "},
    {"POST", "/v1/pools/{pool}/measurements", OPERATOR, BODY | NODE_SEEN, measure_pool, " node "},
    {"POST", "/v1/pools/{pool}/abandon", OPERATOR, BODY | NODE_SEEN, abandon_pool, " node "},

    {"POST", "/v1/qos-policies", OPERATOR, SETS, create_policy, NULL},
    {"GET", "/v1/qos-policies", READER, PAGED, list_policies, NULL},
    {"GET", "/v1/qos-policies/{policy}", READER, TAGGED, get_policy, NULL},
    {"PATCH", "/v1/qos-policies/{policy}", OPERATOR, SETS, update_policy, NULL},
    {"DELETE", "/v1/qos-policies/{policy}", OPERATOR, TAGGED, delete_policy, NULL},

    {"GET", "/v1/tenant-defaults", OPERATOR, TAGGED, get_tenant_defaults, NULL},
    {"PATCH", "/v1/tenant-defaults", OPERATOR, SETS, update_tenant_defaults, NULL},

    {"POST", "/v1/tenants", OPERATOR, SETS, create_tenant, NULL},
    {"GET", "/v1/tenants", OPERATOR, PAGED, list_tenants, " label state "},
    {"GET", "/v1/tenants/{tenant}", READER, TAGGED, get_tenant, NULL},
    {"PATCH", "/v1/tenants/{tenant}", OPERATOR, SETS | WHILE_FULL, update_tenant, NULL},
    {"DELETE", "/v1/tenants/{tenant}", OPERATOR, GONE_OK | TAGGED, delete_tenant, " force "},
    {"GET", "/v1/tenants/{tenant}/usage", READER, 0, get_tenant_usage, NULL},
    {"GET", "/v1/tenants/{tenant}/capacity", READER, PAGED | NODE_SEEN, list_capacity, " pool zone "},
    {"GET", "/v1/tenants/{tenant}/activity", READER, PAGED, list_activity, NULL},
    {"GET", "/v1/tenants/{tenant}/metering", READER, 0, get_metering, NULL},
    {"GET", "/v1/tenants/{tenant}/audit", READER, PAGED, list_audit, AUDIT_FILTERS},
    {"GET", "/v1/tenants/{tenant}/hosts", READER, PAGED, list_hosts_of_tenant, NULL},
    {"POST", "/v1/tenants/{tenant}/tokens", ADMIN, BODY, create_token, NULL},
    {"GET", "/v1/tenants/{tenant}/tokens", ADMIN, PAGED, list_tokens, NULL},
    {"DELETE", "/v1/tenants/{tenant}/tokens/{token}",
     ADMIN, PARENTS_GONE_OK | WHILE_SUSPENDED | WHILE_OUTDATED, revoke_token, NULL},

    {"POST", "/v1/tenants/{tenant}/volumes", ADMIN, SETS, create_volume, NULL},
    {"GET", "/v1/tenants/{tenant}/volumes", READER, PAGED, list_volumes, " label state pool node_id "},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}", READER, HEALTH_SEEN | TAGGED, get_volume, NULL},
    {"PATCH", "/v1/tenants/{tenant}/volumes/{volume}", ADMIN, SETS, update_volume, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}",
     ADMIN, GONE_OK | TAGGED, delete_volume, " purge "},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/usage", READER, 0, get_volume_usage, NULL},
    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/rollback", ADMIN, SETS, roll_back_volume, NULL},
    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/move", ADMIN, SETS, move_volume, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/move", ADMIN, 0, cancel_move, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/failure",
     OPERATOR, 0, clear_volume_failure, NULL},

    {"GET", "/v1/tenants/{tenant}/deleted-volumes", READER, PAGED, list_deleted_volumes, NULL},
    {"POST", "/v1/tenants/{tenant}/deleted-volumes/{id}/restore", ADMIN, SETS, restore_volume, NULL},
    {"DELETE", "/v1/tenants/{tenant}/deleted-volumes/{id}", ADMIN, 0, purge_volume, NULL},

    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/snapshots", ADMIN, SETS, create_snapshot, NULL},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/snapshots",
     READER, PAGED, list_snapshots, " label state "},
    {"GET", "/v1/tenants/{tenant}/snapshots",
     READER, PAGED, list_snapshots, " label state volume_id "},
    {"GET", "/v1/tenants/{tenant}/snapshots/{snapshot}",
     READER, HEALTH_SEEN | TAGGED, get_volume, NULL},
    {"PATCH", "/v1/tenants/{tenant}/snapshots/{snapshot}", ADMIN, SETS, update_volume, NULL},
    {"DELETE", "/v1/tenants/{tenant}/snapshots/{snapshot}",
     ADMIN, GONE_OK | TAGGED, delete_snapshot, NULL},
    {"POST", "/v1/tenants/{tenant}/snapshots/{snapshot}/move", ADMIN, SETS, move_volume, NULL},
    {"DELETE", "/v1/tenants/{tenant}/snapshots/{snapshot}/move", ADMIN, 0, cancel_move, NULL},

    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/attachments",
     ADMIN, BODY | NODE_SEEN, create_attachment, NULL},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/attachments",
     READER, PAGED, list_attachments, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/attachments",
     ADMIN, WHILE_SUSPENDED, delete_attachments, " host "},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}",
     READER | HOST, HEALTH_SEEN, get_attachment, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}",
     ADMIN, PARENTS_GONE_OK | WHILE_SUSPENDED, delete_attachment, NULL},

    {"GET", "/v1/tenants/{tenant}/sessions", READER, PAGED, list_sessions, NULL},
    {"GET", "/v1/tenants/{tenant}/sessions/{session}", READER, 0, get_session, NULL},
    {"POST", "/v1/tenants/{tenant}/sessions/{session}/credentials",
     ADMIN | HOST, BODY | WHILE_FULL, issue_credential, NULL},

    {"POST", "/v1/hosts", OPERATOR, BODY | TAGGED, create_host, NULL},
    {"GET", "/v1/hosts", OPERATOR, PAGED, list_hosts, NULL},
    {"GET", "/v1/hosts/{host}", OPERATOR, TAGGED, get_host, NULL},
    {"PATCH", "/v1/hosts/{host}", HOST, BODY | TAGGED, update_host, NULL},
    {"DELETE", "/v1/hosts/{host}", OPERATOR, GONE_OK | TAGGED, delete_host, NULL},
    {"PUT", "/v1/hosts/{host}/abilities", HOST, BODY, report_abilities, NULL},
    {"PUT", "/v1/hosts/{host}/tenants/{tenant}", OPERATOR, BODY, allow_tenant, NULL},
    {"DELETE", "/v1/hosts/{host}/tenants/{tenant}", OPERATOR, 0, disallow_tenant, NULL},
    {"POST", "/v1/hosts/{host}/tokens", OPERATOR, BODY, create_token, NULL},
    {"GET", "/v1/hosts/{host}/tokens", OPERATOR, PAGED, list_tokens, NULL},
    {"DELETE", "/v1/hosts/{host}/tokens/{token}",
     OPERATOR, PARENTS_GONE_OK | WHILE_OUTDATED, revoke_token, NULL},
    {"GET", "/v1/hosts/{host}/attachments", HOST, PAGED | VERIFIED, list_attachments_of_host, NULL},
    {0},
};
// clang-format on

static_assert(ARRAY_COUNT(api_routes) <= STATS_ROUTES_MAX, "every route is counted");
