#pragma once

#include "api/http/request.h"

/* Takes a bounded step in purging deleted volumes, emptying tenants that are being deleted, and
 * pruning the audit trail. Returns whether it should run again soon. */
bool housekeeping_run(struct api *api);
