#pragma once

#include "api/request.h"
#include "quota/limits.h"

/* Adds to the usage of the request's tenant, or refuses what would pass its quota. */
int tenants_charge(struct request *request, const struct quota_amounts *needed);

int tenants_create(struct request *request);
int tenants_list(struct request *request);
int tenants_get(struct request *request);
int tenants_update(struct request *request);
int tenants_delete(struct request *request);

/* What is used of the nodes' keys comes out as QUOTA_UNLIMITED. */
int tenants_load_amounts(struct request *request, struct quota_amounts *limits,
                         struct quota_amounts *used);
