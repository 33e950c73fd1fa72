/* Who is calling, and which of the objects in the path they may see. This is the wall between
 * tenants: handlers use only the IDs that it puts into the request. */
#pragma once

#include "api/http/request.h"

const char *role_name(enum role role);

/* Fills in request->caller, or refuses a token that is not valid. */
int access_authenticate(struct request *request);

int access_authorize(struct request *request, unsigned roles, bool needs_active_tenant);

/* Finds a "volume" or a "snapshot" of the request's tenant by its name or ID, or gives -ENOENT. */
int access_find_stored(struct request *request, const char *kind, const char *name,
                       char id[ID_SIZE]);

/* Which objects in a path may be missing. Their IDs stay empty. */
enum absence {
    ABSENT_NONE,
    ABSENT_LAST,
    ABSENT_PARENTS, /* of an object that only an ID can name */
};

/* Looks up the pattern's placeholders and refuses one that is missing. */
int access_resolve(struct request *request, const char *pattern, enum absence absence);

/* Refuses the operator's delete of an item that exists under another owner than `owner_id`, since
 * 204 would say that it is gone. To all others it is missing. `sql` selects the owner's ID and a
 * description of the owner by $1, the item. */
int access_check_owner(struct request *request, const char *kind, const char *owner_id,
                       const char *sql);
