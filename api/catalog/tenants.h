/* The table `tenants`. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/tenant.h"

extern const struct paged_list tenant_list;

int tenants_load(struct sql_db *db, const char *id, struct tenant *tenant);
int tenants_select_all(struct sql_db *db, struct records *tenants);

/* By its name or its ID. */
int tenants_find(struct sql_db *db, const char *name, char id[ID_SIZE]);

/* Gives those that use the policy, themselves or in a volume; or with NULL all. */
int tenants_list_users_of(struct sql_db *db, const char *policy_id, json_t **ids);

/* Whether it has any volume, snapshot or session, even one that is on its way out. */
int tenants_has_objects(struct sql_db *db, const char *id);

int tenants_insert(struct sql_db *db, const struct tenant *tenant);
int tenants_update(struct sql_db *db, const struct tenant *old, const struct tenant *new);

/* Its tokens, shares, reservations and rights to hosts go with it. */
int tenants_remove(struct sql_db *db, const char *id);

int tenants_add_usage(struct sql_db *db, const char *id, int64_t bytes, int volumes, int snapshots);
int tenants_recount_usage(struct sql_db *db);

/* An unbalanced tenant's shares have to be divided again. The first returns 1 for a change. */
int tenants_set_unbalanced(struct sql_db *db, const char *id, bool is_unbalanced);
int tenants_unbalance_on_node(struct sql_db *db, const char *node_id);
int tenants_list_unbalanced(struct sql_db *db, json_t **ids);

/* It removes none, since the node may only have forgotten a tenant. */
int tenants_adopt(struct sql_db *db, const struct adoption *adoption);
