/* The table `qos_policies`. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/policy.h"

extern const struct paged_list policy_list;

/* By its name or its ID. */
int policies_load(struct sql_db *db, const char *name, struct policy *policy);

int policies_count(struct sql_db *db, uint64_t *count);
int policies_is_in_use(struct sql_db *db, const char *id);
int policies_insert(struct sql_db *db, const struct policy *policy);
int policies_update(struct sql_db *db, const struct policy *old, const struct policy *new);
int policies_remove(struct sql_db *db, const char *id);

/* It removes none, since the node may only have forgotten a policy. */
int policies_adopt(struct sql_db *db, const struct adoption *adoption);
