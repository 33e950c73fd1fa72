/* The tables `node_objects` and `node_files`. During an adoption or a check, they hold a copy of
 * one node's records, and a list of the data in its pools. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/storage_node.h"

/* `message` is the JSON that the node has kept. */
int inventory_add_object(struct sql_db *db, const char *id, uint64_t generation,
                         const char *message);

/* `size_bytes` is COUNT_UNSET if the pool has only an unfinished copy. */
int inventory_add_file(struct sql_db *db, const char *id, const char *pool, uint64_t size_bytes,
                       bool has_unpublished, bool is_damaged);

int inventory_clear(struct sql_db *db);

struct missing_data {
    char pool[NODE_TEXT_SIZE], example_id[ID_SIZE];
    uint64_t count;
};

/* Finds the node's pool that lacks the data of the most volumes and snapshots. */
int inventory_find_missing_data(struct sql_db *db, const char *node_id,
                                struct missing_data *missing);

/* Counts the volumes, snapshots and attachments that the catalog has, and those that only the
 * inventory has. */
int inventory_count(struct sql_db *db, uint64_t *in_catalog, uint64_t *only_on_node);

/* The steps of an adoption, in their order. */
int inventory_drop_superseded(struct sql_db *db, const struct adoption *adoption);
int inventory_drop_released(struct sql_db *db, const struct adoption *adoption);
