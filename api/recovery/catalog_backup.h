/* Backups of the catalog and the node's keys, in the format of model/catalog_backup_file.h. */
#pragma once

#include "api/http/request.h"

int backup_create(struct request *request);

/* While no server runs. A file that it replaces is kept beside it, and a database in PostgreSQL has
 * to be empty. */
int backup_restore(const struct options *options, const char *place, const char *key_file,
                   struct error *error);
