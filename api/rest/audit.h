#pragma once

#include "api/http/request.h"

/* Of the request's tenant, or of all. */
int audit_list(struct request *request);
