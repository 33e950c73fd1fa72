/* The key that all instances show to the nodes that have joined. It is a file, made at the first
 * join, so that a copy of the catalog gives no power over them. The catalog has its pin. */
#pragma once

#include "common/net/pinned_key.h"
#include "common/sql/sql.h"

/* In a transaction. Makes the key if the catalog has never had one, and otherwise checks that this
 * is it. */
int cluster_key_prepare(struct sql_db *db, const char *path, char pin[KEY_PIN_SIZE],
                        struct error *error);

/* In a transaction. Fails unless the file holds the key, or the catalog has never had one. */
int cluster_key_check(struct sql_db *db, const char *path, struct error *error);

/* In a transaction. Returns 1 with the key, or 0 if the catalog has never had one. */
int cluster_key_read(struct sql_db *db, const char *path, char pem[PINNED_KEY_PEM_SIZE],
                     struct error *error);
