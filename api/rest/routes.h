/* What the API serves, and who may use it. */
#pragma once

#include "api/http/route.h"

/* They end with a NULL method. */
extern const struct route api_routes[];
