/* The table `volumes`, which has the snapshots too, and `growths`, which has what a growing volume
 * goes back to if its node refuses. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/protocol.h"
#include "model/volume.h"

/* The scope of a page is a tenant, or for the third list a volume. */
extern const struct paged_list volume_list, snapshot_list, snapshot_list_of_volume,
    deleted_volume_list;

int volumes_load(struct sql_db *db, const char *id, struct volume *volume);

/* Leaves the derived fields zero, and so costs less. */
int volumes_load_stored(struct sql_db *db, const char *id, struct volume *volume);

/* Finds a volume or a snapshot of the tenant, by its name or its ID. It must have a name. */
int volumes_find(struct sql_db *db, const char *tenant_id, enum object_kind kind, const char *name,
                 char id[ID_SIZE]);

/* Loads a volume or a snapshot that the node has yet to copy from this one. */
int volumes_load_copy_of(struct sql_db *db, const char *id, struct volume *copy);

/* The sizes of a tenant's volumes and snapshots in a pool of one node, or with NULL of all. */
int volumes_sum_in_pool(struct sql_db *db, const char *tenant_id, const char *node_id,
                        const char *pool, double *thin_bytes, double *thick_bytes);

/* Finds a volume of the tenant in that pool, other than `except_id`. */
int volumes_find_in_pool(struct sql_db *db, const char *tenant_id, const char *node_id,
                         const char *pool, const char *except_id, char id[ID_SIZE]);

/* These three give only the ID, the name, the size and the QoS. */

/* The tenant's volumes in a pool that have QoS settings. */
int volumes_select_with_qos(struct sql_db *db, const char *tenant_id, const char *node_id,
                            const char *pool, struct records *volumes);

/* The volumes on shared sessions that have this ID or this policy. */
int volumes_select_sharing_sessions(struct sql_db *db, const char *id, struct records *volumes);

/* The volumes that are attached with the protocol and have this ID, tenant or policy, or whose
 * tenant has this policy. It gives their tenant and their node too. */
int volumes_select_attached(struct sql_db *db, const char *id, enum protocol protocol,
                            struct records *volumes);

/* Each of these counts a tenant's volumes and snapshots. */
int volumes_count_copying(struct sql_db *db, const char *tenant_id, uint64_t *count);
int volumes_count_failed_creates(struct sql_db *db, const char *tenant_id, uint64_t *count);
int volumes_count_lost(struct sql_db *db, const char *tenant_id, uint64_t *count);

/* Counts what could still be lost with a node's pool. */
int volumes_count_in_pool(struct sql_db *db, const char *node_id, const char *pool,
                          uint64_t *volumes, uint64_t *snapshots);

/* Counts what a node has that is not lost, and how much of that is in shared pools. */
int volumes_count_on_node(struct sql_db *db, const char *node_id, uint64_t *all, uint64_t *shared);

int volumes_insert(struct sql_db *db, const struct volume *volume);
int volumes_update(struct sql_db *db, const struct volume *old, const struct volume *new);
int volumes_remove(struct sql_db *db, const char *id);

/* Saves all that a PATCH can change. */
int volumes_save_before_growth(struct sql_db *db, const char *id);

/* Puts back what was saved, except for a name that another volume has taken since. */
int volumes_restore_from_growth(struct sql_db *db, const char *id);

/* Forgets what was saved. */
int volumes_end_growth(struct sql_db *db, const char *id);

/* Marks all that a node has in a pool, or with NULL in any, as lost and free of charge. Gives the
 * tenants that this concerns. */
int volumes_mark_lost(struct sql_db *db, const char *node_id, const char *pool,
                      json_t **tenant_ids);

/* For the volumes of a node: stops the deleted ones from being purged by themselves. */
int volumes_cancel_purges(struct sql_db *db, const char *node_id);

/* For the volumes of a node: lets a drain try again those whose move has failed. */
int volumes_forget_failed_moves(struct sql_db *db, const char *node_id);

/* For a trial that is rolled back: puts a tenant's volumes of a pool onto another node. */
int volumes_try_on_node(struct sql_db *db, const char *tenant_id, const char *from_id,
                        const char *pool, const char *to_id);

int volumes_make_way_for_adoption(struct sql_db *db, const struct adoption *adoption);
int volumes_adopt(struct sql_db *db, const struct adoption *adoption);
