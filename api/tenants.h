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
int tenants_get_usage(struct request *request);
