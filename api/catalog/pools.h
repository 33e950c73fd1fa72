/* The tables `pools`, which has what the nodes report, and `pool_charges`, which has the sizes of
 * what each pool holds. */
#pragma once

#include "api/catalog/sql/table.h"
#include "model/pool.h"

extern const struct paged_list pool_list;

/* For each name, the pool that a new volume would go to. The page's bound is a zone, or NULL. */
extern const struct paged_list best_pool_list;

int pools_load(struct sql_db *db, const char *node_id, const char *name, struct node_pool *pool);

/* Of one node, or with NULL of all. */
int pools_select(struct sql_db *db, const char *node_id, struct records *pools);

/* Gives the node of the only pool with that name, or an empty ID if there is no such pool. Returns
 * -ENOENT if there are several. */
int pools_find_node(struct sql_db *db, const char *name, char node_id[ID_SIZE]);

/* Of one node, or with NULL of any. */
int pools_find_default(struct sql_db *db, const char *node_id, char name[NODE_TEXT_SIZE]);

int pools_list_readable(struct sql_db *db, const char *node_id, json_t **names);

/* Whether any node that answers has this shared pool in good health. */
int pools_is_served(struct sql_db *db, const char *shared_id);

/* Stores what the node has reported. A missing pool keeps the traits that it was last seen with. */
int pools_record(struct sql_db *db, const struct node_pool *pool);

/* `kept_names` may be NULL for none. */
int pools_remove_others(struct sql_db *db, const char *node_id, const json_t *kept_names);

int pools_follow_zone(struct sql_db *db, const char *node_id);

/* After a change to the pool's reservations. Its headroom is its free space, less an
 * estimate of its volumes' growth, less the part of the pool that QoS has reserved. */
int pools_rank(struct sql_db *db, const char *node_id, const char *name);

/* Adds to the sizes of what the pool holds, or takes away. */
int pools_charge(struct sql_db *db, const char *node_id, const char *name, bool thick,
                 int64_t bytes);
int pools_recount_charges(struct sql_db *db);

/* Where a volume may go. Each member may be NULL. */
struct placement_constraints {
    const char *pool, *zone, *node_id;
    const char *leaves_node_id; /* which is no candidate */
};

enum candidate_filter {
    CANDIDATES_ANY,
    CANDIDATES_LISTENING_ALIKE, /* they have the listeners of the node that is being left */
    CANDIDATES_OF_TENANT,       /* they have had a volume of the tenant in that pool */
};

/* Gives the few nodes with the most headroom that take new volumes in the pool. An index keeps them
 * in that order, so this costs the same with any number of nodes. */
int pools_list_candidates(struct sql_db *db, const struct placement_constraints *constraints,
                          enum candidate_filter filter, const char *tenant_id, json_t **node_ids);

/* Counts the pools with the name on the node, and those of them that are in the zone. */
int pools_count_matching(struct sql_db *db, const struct placement_constraints *constraints,
                         uint64_t *named, uint64_t *in_zone);
