#pragma once

#include "api/http/request.h"

int tenants_create(struct request *request);
int tenants_list(struct request *request);
int tenants_get(struct request *request);
int tenants_update(struct request *request);

/* tenant_delete.c */
int tenants_delete(struct request *request);

/* Refuses to add anything to the request's tenant while it is being deleted. */
int tenants_require_staying(struct request *request);

/* For one that has no volumes or sessions left. */
int tenants_remove(struct sql_db *db, const char *id);
