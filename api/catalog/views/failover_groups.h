/* Finds what has to fail over, and where it can go. A tenant's volumes in one shared pool of one
 * node share sessions, so they fail over together, as a group. */
#pragma once

#include "common/sql/sql.h"
#include "model/pool.h"

struct failover_group {
    char tenant_id[ID_SIZE], node_id[ID_SIZE], pool[NODE_TEXT_SIZE];
};

/* Gives the nodes that are dead or being drained, and have volumes in shared pools. */
int failover_list_leaving_nodes(struct sql_db *db, json_t **ids);

/* Gives the nodes that answer, but have lost a shared pool or a listener that its sessions need. */
int failover_list_impaired_nodes(struct sql_db *db, json_t **ids);

/* Gives a key for each group of the node, first for those that have sessions. */
int failover_list_groups(struct sql_db *db, const char *node_id, json_t **keys);
struct failover_group failover_group_of(const char *node_id, const char *key);

struct group_status {
    bool node_is_reachable, node_is_leaving, pool_is_down;
    bool has_unserved_session; /* whose host cannot reach the node with its protocol */
};

/* Returns -ENOENT if the group has no volumes left that are not lost. */
int failover_load_status(struct sql_db *db, const struct failover_group *group,
                         struct group_status *status);

/* Attached volumes come first, since somebody waits for them. A lost volume stays behind, unless it
 * has to follow its session. */
int failover_list_volumes(struct sql_db *db, const struct failover_group *group, json_t **ids);

/* Gives a volume and its snapshots in the same pool. Returns 1 if one of them is being copied. */
int failover_list_family(struct sql_db *db, const struct volume *volume, json_t **ids);

/* Gives the few best nodes for the group: first by their shortfall, then those in the same zone,
 * then those that have all the old node's listeners, and then by their headroom. */
int failover_list_candidates(struct sql_db *db, const struct failover_group *group, json_t **ids);

/* Each is the name of a protocol that attachments use, or empty. */
struct shortfall_causes {
    char unserved[WORD_SIZE], only_with_tls[WORD_SIZE];
};

/* Returns how badly a node would serve the group's attachments. One that it cannot serve counts 2.
 * One counts 1 if only clients with TLS could follow, and its host may be none of those: the API
 * cannot tell whether it uses the kernel's nbd driver, or it has not reported TLS for NVMe. */
int failover_shortfall(struct sql_db *db, const struct failover_group *group, const char *node_id,
                       struct shortfall_causes *causes);

/* Whether the group's own node has a listener for any of its attachments. */
int failover_has_working_attachment(struct sql_db *db, const struct failover_group *group);
