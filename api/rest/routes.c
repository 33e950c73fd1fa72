#include "api/rest/routes.h"

#include <assert.h>

#include "api/core/pool_space.h"
#include "api/ops/activity.h"
#include "api/ops/attach.h"
#include "api/ops/metering.h"
#include "api/ops/moves.h"
#include "api/recovery/adopt.h"
#include "api/recovery/catalog_backup.h"
#include "api/recovery/check.h"
#include "api/rest/attachments.h"
#include "api/rest/audit.h"
#include "api/rest/hosts.h"
#include "api/rest/metrics.h"
#include "api/rest/nodes.h"
#include "api/rest/openapi.h"
#include "api/rest/policies.h"
#include "api/rest/pools.h"
#include "api/rest/sessions.h"
#include "api/rest/tenants.h"
#include "api/rest/tokens.h"
#include "api/rest/usage.h"
#include "api/rest/volumes.h"

enum {
    ANYONE = 0,
    OPERATOR = ROLE_OPERATOR,
    MONITOR = ROLE_OPERATOR | ROLE_MONITOR,
    ADMIN = ROLE_OPERATOR | ROLE_ADMIN,
    READER = ADMIN | ROLE_READER,
    HOST = ROLE_OPERATOR | ROLE_HOST,
    JOIN = ROLE_OPERATOR | ROLE_JOIN,
};

enum {
    SETS = BODY | NODE_SEEN | TAGGED
};

#define AUDIT_FILTERS " since until id outcome "

// clang-format off
const struct route routes[] = {
    {"GET", "/readyz", ANYONE, 0, nodes_get_readiness, NULL},
    {"GET", "/openapi.yaml", ANYONE, 0, openapi_get, NULL},
    {"GET", "/metrics", MONITOR, NODE_SEEN, metrics_get, NULL},
    {"GET", "/v1/activity", MONITOR, PAGED, activity_list, NULL},
    {"GET", "/v1/metering", MONITOR, PAGED, metering_list, NULL},
    {"GET", "/v1/audit", OPERATOR, PAGED, audit_list, AUDIT_FILTERS},
    {"POST", "/v1/backups", OPERATOR, 0, backup_create, NULL},
    {"POST", "/v1/adoptions", OPERATOR, BODY | NODE_SEEN | WHILE_OUTDATED, adoption_run, NULL},
    {"POST", "/v1/checks", OPERATOR, BODY | NODE_SEEN, check_run, NULL},
    {"DELETE", "/v1/orphans/{id}", OPERATOR, NODE_SEEN, check_delete_orphan, " node "},

    {"POST", "/v1/tokens", OPERATOR, BODY, tokens_create, NULL},
    {"GET", "/v1/tokens", OPERATOR, PAGED, tokens_list, NULL},
    {"DELETE", "/v1/tokens/{token}", OPERATOR, WHILE_OUTDATED, tokens_revoke, NULL},

    {"GET", "/v1/nodes", OPERATOR, PAGED | NODE_SEEN, nodes_list, NULL},
    {"POST", "/v1/join-offers", JOIN, NODE_SEEN | WHILE_OUTDATED, nodes_offer_join, NULL},
    {"POST", "/v1/nodes", JOIN, BODY | WHILE_OUTDATED, nodes_join, NULL},
    {"GET", "/v1/nodes/{node}", OPERATOR, NODE_SEEN | TAGGED, nodes_get, NULL},
    {"PATCH", "/v1/nodes/{node}", OPERATOR, SETS, nodes_update, NULL},
    {"DELETE", "/v1/nodes/{node}", OPERATOR, NODE_SEEN | TAGGED, nodes_retire, " force "},
    {"GET", "/v1/pools", OPERATOR, PAGED | NODE_SEEN, pools_list, NULL},
    {"GET", "/v1/pools/{pool}", OPERATOR, NODE_SEEN | TAGGED, pools_get, " node "},
    {"PATCH", "/v1/pools/{pool}", OPERATOR, SETS, pools_update, " node "},
    {"POST", "/v1/pools/{pool}/measurements", OPERATOR, BODY | NODE_SEEN, pools_measure, " node "},
    {"POST", "/v1/pools/{pool}/abandon", OPERATOR, BODY | NODE_SEEN, pools_abandon, " node "},

    {"POST", "/v1/qos-policies", OPERATOR, SETS, policies_create, NULL},
    {"GET", "/v1/qos-policies", READER, PAGED, policies_list, NULL},
    {"GET", "/v1/qos-policies/{policy}", READER, TAGGED, policies_get, NULL},
    {"PATCH", "/v1/qos-policies/{policy}", OPERATOR, SETS, policies_update, NULL},
    {"DELETE", "/v1/qos-policies/{policy}", OPERATOR, TAGGED, policies_delete, NULL},

    {"POST", "/v1/tenants", OPERATOR, SETS, tenants_create, NULL},
    {"GET", "/v1/tenants", OPERATOR, PAGED, tenants_list, " label state "},
    {"GET", "/v1/tenants/{tenant}", READER, TAGGED, tenants_get, NULL},
    {"PATCH", "/v1/tenants/{tenant}", OPERATOR, SETS | WHILE_FULL, tenants_update, NULL},
    {"DELETE", "/v1/tenants/{tenant}", OPERATOR, GONE_OK | TAGGED, tenants_delete, " force "},
    {"GET", "/v1/tenants/{tenant}/usage", READER, 0, usage_get_tenant, NULL},
    {"GET", "/v1/tenants/{tenant}/capacity", READER, PAGED | NODE_SEEN, capacity_list, " pool zone "},
    {"GET", "/v1/tenants/{tenant}/activity", READER, PAGED, activity_list, NULL},
    {"GET", "/v1/tenants/{tenant}/metering", READER, 0, metering_get, NULL},
    {"GET", "/v1/tenants/{tenant}/audit", READER, PAGED, audit_list, AUDIT_FILTERS},
    {"GET", "/v1/tenants/{tenant}/hosts", READER, PAGED, hosts_list_of_tenant, NULL},
    {"POST", "/v1/tenants/{tenant}/tokens", ADMIN, BODY, tokens_create, NULL},
    {"GET", "/v1/tenants/{tenant}/tokens", ADMIN, PAGED, tokens_list, NULL},
    {"DELETE", "/v1/tenants/{tenant}/tokens/{token}",
     ADMIN, PARENTS_GONE_OK | WHILE_SUSPENDED | WHILE_OUTDATED, tokens_revoke, NULL},

    {"POST", "/v1/tenants/{tenant}/volumes", ADMIN, SETS, volumes_create, NULL},
    {"GET", "/v1/tenants/{tenant}/volumes", READER, PAGED, volumes_list, " label state pool node_id "},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}", READER, NODE_SEEN | TAGGED, volumes_get, NULL},
    {"PATCH", "/v1/tenants/{tenant}/volumes/{volume}", ADMIN, SETS, volumes_update, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}",
     ADMIN, GONE_OK | TAGGED, volumes_delete, " purge "},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/usage", READER, 0, usage_get_volume, NULL},
    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/rollback", ADMIN, SETS, volumes_roll_back, NULL},
    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/move", ADMIN, SETS, moves_create, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/move", ADMIN, 0, moves_cancel, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/failure",
     OPERATOR, 0, volumes_clear_failure, NULL},

    {"GET", "/v1/tenants/{tenant}/deleted-volumes", READER, PAGED, volumes_list_deleted, NULL},
    {"POST", "/v1/tenants/{tenant}/deleted-volumes/{id}/restore", ADMIN, SETS, volumes_restore, NULL},
    {"DELETE", "/v1/tenants/{tenant}/deleted-volumes/{id}", ADMIN, 0, volumes_purge, NULL},

    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/snapshots", ADMIN, SETS, snapshots_create, NULL},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/snapshots",
     READER, PAGED, snapshots_list, " label state "},
    {"GET", "/v1/tenants/{tenant}/snapshots",
     READER, PAGED, snapshots_list, " label state volume_id "},
    {"GET", "/v1/tenants/{tenant}/snapshots/{snapshot}",
     READER, NODE_SEEN | TAGGED, volumes_get, NULL},
    {"PATCH", "/v1/tenants/{tenant}/snapshots/{snapshot}", ADMIN, SETS, volumes_update, NULL},
    {"DELETE", "/v1/tenants/{tenant}/snapshots/{snapshot}",
     ADMIN, GONE_OK | TAGGED, snapshots_delete, NULL},
    {"POST", "/v1/tenants/{tenant}/snapshots/{snapshot}/move", ADMIN, SETS, moves_create, NULL},
    {"DELETE", "/v1/tenants/{tenant}/snapshots/{snapshot}/move", ADMIN, 0, moves_cancel, NULL},

    {"POST", "/v1/tenants/{tenant}/volumes/{volume}/attachments",
     ADMIN, BODY | NODE_SEEN, attach, NULL},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/attachments",
     READER, PAGED, attachments_list, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/attachments",
     ADMIN, WHILE_SUSPENDED, attachments_delete_all, " host "},
    {"GET", "/v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}",
     READER | HOST, NODE_SEEN, attachments_get, NULL},
    {"DELETE", "/v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}",
     ADMIN, PARENTS_GONE_OK | WHILE_SUSPENDED, attachments_delete, NULL},

    {"GET", "/v1/tenants/{tenant}/sessions", READER, PAGED, sessions_list, NULL},
    {"GET", "/v1/tenants/{tenant}/sessions/{session}", READER, 0, sessions_get, NULL},
    {"POST", "/v1/tenants/{tenant}/sessions/{session}/credentials",
     ADMIN | HOST, BODY | WHILE_FULL, sessions_issue_credential, NULL},

    {"POST", "/v1/hosts", OPERATOR, BODY | TAGGED, hosts_create, NULL},
    {"GET", "/v1/hosts", OPERATOR, PAGED, hosts_list, NULL},
    {"GET", "/v1/hosts/{host}", OPERATOR, TAGGED, hosts_get, NULL},
    {"PATCH", "/v1/hosts/{host}", HOST, BODY | TAGGED, hosts_update, NULL},
    {"DELETE", "/v1/hosts/{host}", OPERATOR, GONE_OK | TAGGED, hosts_delete, NULL},
    {"PUT", "/v1/hosts/{host}/tenants/{tenant}", OPERATOR, BODY, hosts_allow_tenant, NULL},
    {"DELETE", "/v1/hosts/{host}/tenants/{tenant}", OPERATOR, 0, hosts_disallow_tenant, NULL},
    {"POST", "/v1/hosts/{host}/tokens", OPERATOR, BODY, tokens_create, NULL},
    {"GET", "/v1/hosts/{host}/tokens", OPERATOR, PAGED, tokens_list, NULL},
    {"DELETE", "/v1/hosts/{host}/tokens/{token}",
     OPERATOR, PARENTS_GONE_OK | WHILE_OUTDATED, tokens_revoke, NULL},
    {"GET", "/v1/hosts/{host}/attachments", HOST, PAGED | VOUCHED, attachments_list_of_host, NULL},
};
// clang-format on

const size_t route_count = ARRAY_COUNT(routes);
static_assert(ARRAY_COUNT(routes) <= TRAFFIC_ROUTES_MAX, "every route is counted");
