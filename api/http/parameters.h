/* Refuses the parts of a request that its route does not take. A client that sends what would be
 * ignored believes in an effect that it does not get. */
#pragma once

#include "api/http/request.h"

int parameters_check(struct request *request, const struct route *route);
