/* The table `reservations`: the part of each pool that each tenant has reserved, where all of a
 * pool is QOS_WHOLE_POOL. Every pool that has had a volume of a tenant has a row, even with a part
 * of 0, so that no review of a tenant goes through all pools. */
#pragma once

#include "common/sql/sql.h"
#include "model/storage_node.h"
#include "quota/qos.h"

struct reserved_pool {
    char node_id[ID_SIZE], name[NODE_TEXT_SIZE];
    struct qos_capacity capacity;
    int64_t part;
    bool has_volumes; /* of the tenant */
};

/* Selects the pools that concern a tenant. Those with its volumes come first, and then the default
 * pool. With `only_volume_id`, it selects only that volume's pool. */
int reservations_select_pools(struct sql_db *db, const char *tenant_id, const char *only_volume_id,
                              struct sql_row **pools);

/* Returns 1 with the next of them, or 0 after the last. */
int reservations_next_pool(struct sql_row *pools, struct reserved_pool *pool);

/* Whether the tenant has reserved anything. */
int reservations_exist(struct sql_db *db, const char *tenant_id);

/* Finds a pool whose reservations add up to more than all of it. `id` narrows the search to the
 * pools that a tenant has reserved or to a volume's pool, or is NULL. */
int reservations_find_overbooked(struct sql_db *db, const char *id, char pool[NODE_TEXT_SIZE],
                                 int64_t *parts);

/* Adds the missing rows for a volume, for a tenant's volumes, or with NULL for all. */
int reservations_note_pools(struct sql_db *db, const char *id);

int reservations_store(struct sql_db *db, const char *tenant_id, const struct reserved_pool *pool,
                       int64_t part);
int reservations_forget_node(struct sql_db *db, const char *node_id);
