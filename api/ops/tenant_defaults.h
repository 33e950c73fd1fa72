/* Changes the defaults of new tenants, and hands them out. */
#pragma once

#include "api/core/op.h"
#include "model/tenant_defaults.h"

int tenant_defaults_change(struct op *op, struct tenant_defaults *new);

/* Gives the record to which a request for a tenant of that name is applied. If the tenant exists,
 * the record has the defaults that it was created with, so that a repeated request means what it
 * meant the first time. `name` may be NULL. */
int tenant_draft(struct op *op, const char *name, struct tenant *draft);
