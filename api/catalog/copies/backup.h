/* Backups of the catalog, in the format of model/catalog_backup_file.h. */
#pragma once

#include <jansson.h>

#include "api/catalog/catalog.h"

/* Copies the catalog into a new file, and opens that. No writer waits for it. */
int backup_begin(const struct catalog *catalog, const char *path, struct sql_db **copy,
                 struct error *error);

/* Both come after backup_file_seal(). `part` is the node's own JSON. */
int backup_add_node(struct sql_db *copy, const char *node_id, const char *part);
int backup_list_missing_nodes(struct sql_db *copy, json_t **ids);

/* Removes a database's file, and those that SQLite keeps beside it. */
void backup_remove(const char *path);

/* Restores the backup in `file` to the catalog's place, while no server runs. A file that it
 * replaces is kept beside the new one. A database in PostgreSQL has to be empty. */
int backup_restore(const char *file, const char *state_dir, const char *place, const char *key_file,
                   struct error *error);
