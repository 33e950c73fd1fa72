#pragma once

#include "api/request.h"

int volumes_create(struct request *request);
int volumes_list(struct request *request);
int volumes_get(struct request *request);
int volumes_delete(struct request *request);
int volumes_update(struct request *request);
