/* Backups of the catalog and the node's keys, in the format of common/backup_file.h. */
#pragma once

#include "api/request.h"

int backup_create(struct request *request);

/* While no server runs. The catalog that it replaces is kept beside it. */
int backup_restore(const char *file, const char *catalog_path, struct error *error);
