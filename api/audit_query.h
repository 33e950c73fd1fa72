#pragma once

#include "api/request.h"

/* Of the request's tenant, or of all. */
int audit_list(struct request *request);
