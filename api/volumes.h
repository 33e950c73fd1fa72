#pragma once

#include "api/request.h"

int volumes_create(struct request *request);
int volumes_list(struct request *request);
int volumes_get(struct request *request);
int volumes_delete(struct request *request);
int volumes_update(struct request *request);

/* Gives the node of the request's volume, or refuses since it cannot be `action` ("attached") now.
 */
int volumes_require_available(struct request *request, const char *action, char node_id[ID_SIZE]);
