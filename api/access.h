/* Who is calling, and which of the objects in the path they may see. This is the wall between
 * tenants: handlers use only the IDs that it puts into the request. */
#pragma once

#include "api/request.h"

const char *role_name(enum role role);

/* Fills in request->caller, or refuses a token that is not valid or has none of the roles. */
int access_authenticate(struct request *request, unsigned roles);

/* Looks up the pattern's placeholders and refuses one that is missing. With `last_may_be_gone`, the
 * last one's ID stays empty instead. */
int access_resolve(struct request *request, const char *pattern, bool last_may_be_gone);
