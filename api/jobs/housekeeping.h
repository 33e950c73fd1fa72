/* Purges deleted volumes, empties tenants that are being deleted, and prunes the audit trail. */
#pragma once

#include "api/core/service.h"

/* Takes a bounded step, and returns whether it should run again soon. */
bool housekeeping_run(struct service *service);
