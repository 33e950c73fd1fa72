/* The table `pool_capacities`, which has what the operator has set for a pool. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/pool.h"

int pool_settings_load(struct sql_db *db, const char *id, struct pool_settings *settings);

/* With an empty `node_id`, it takes that name on any node. */
int pool_settings_find(struct sql_db *db, const char *node_id, const char *name,
                       struct pool_settings *settings);

int pool_settings_insert(struct sql_db *db, const struct pool_settings *settings);
int pool_settings_update(struct sql_db *db, const struct pool_settings *old,
                         const struct pool_settings *new);
int pool_settings_end_abandoning(struct sql_db *db, const char *id);

int pool_settings_adopt(struct sql_db *db, const struct adoption *adoption);
