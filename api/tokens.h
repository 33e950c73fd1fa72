#pragma once

#include "api/request.h"

/* Makes the token in the file the operator's only one. Writes a new one if there is no file. */
int tokens_set_up_operator(struct catalog *catalog, const char *path, struct error *error);

/* For the tenant or the host in the path. */
int tokens_create(struct request *request);
int tokens_list(struct request *request);
int tokens_revoke(struct request *request);
