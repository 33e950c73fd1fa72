#pragma once

#include "api/http/request.h"

/* Puts into request->host_id the host that the request's tenant wants to attach to. A tenant finds
 * only those that allow it. The operator finds all, and a new name adds an unregistered host. */
int hosts_find_for_attach(struct request *request, const char *name);

int hosts_create(struct request *request);
int hosts_list(struct request *request);
int hosts_list_of_tenant(struct request *request);
int hosts_get(struct request *request);
int hosts_delete(struct request *request);
int hosts_allow_tenant(struct request *request);
int hosts_disallow_tenant(struct request *request);
int hosts_update(struct request *request);
