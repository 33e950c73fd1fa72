/* What tenants and volumes use: the catalog's counts, and the node's resources and rates. */
#pragma once

#include "api/http/request.h"

int usage_get_tenant(struct request *request);
int usage_get_volume(struct request *request);
