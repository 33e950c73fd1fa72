#pragma once

#include "api/http/request.h"

/* Makes the token in the file an operator's. Without a file, writes a new one that replaces all. */
int tokens_set_up_operator(struct catalog *catalog, const char *path, struct error *error);

/* For the tenant or the host in the path. */
int tokens_create(struct request *request);
int tokens_list(struct request *request);
int tokens_revoke(struct request *request);
