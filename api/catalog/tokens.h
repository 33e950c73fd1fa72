/* The table `tokens`. An `owner_id` is a tenant's, a host's, or empty for the operator. */
#pragma once

#include "api/catalog/sql/table.h"
#include "model/token.h"

/* The scope of a page is an owner. */
extern const struct paged_list token_list;

int tokens_load(struct sql_db *db, const char *id, struct token *token);
int tokens_load_by_hash(struct sql_db *db, const char *hash, struct token *token);

int tokens_have_one_from_file(struct sql_db *db);
int tokens_count_unexpired(struct sql_db *db, const char *owner_id, uint64_t *count);

int tokens_insert(struct sql_db *db, const struct token *token);

int tokens_remove(struct sql_db *db, const char *id, const char *owner_id);
int tokens_remove_of_tenant(struct sql_db *db, const char *tenant_id);
int tokens_remove_operators(struct sql_db *db);
int tokens_remove_expired(struct sql_db *db, const char *owner_id, int64_t run_us);

/* Removes all but the one from the server's file, and returns how many. */
int tokens_remove_issued(struct sql_db *db);
