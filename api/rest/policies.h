/* Named QoS policies. */
#pragma once

#include "api/http/request.h"

int policies_create(struct request *request);
int policies_list(struct request *request);
int policies_get(struct request *request);
int policies_update(struct request *request);
int policies_delete(struct request *request);
