/* Who is calling, and which of the objects in the path the caller may see. This is the wall between
 * tenants: handlers use only the IDs that it puts into the request's subject. */
#pragma once

#include "api/http/request.h"

/* Begins a transaction, and checks the request's token in it. */
int auth_begin(struct request *request);

/* Refuses a caller that may not use the route. */
int auth_check_role(struct request *request, const struct route *route);

/* Looks up the objects in the path, and refuses one that is missing or may not be seen. Where the
 * route allows an object to be missing, its ID stays empty. */
int auth_resolve_path(struct request *request, const struct route *route);
