/* The table `tenant_defaults`. It has one row, or none until the operator sets a default. */
#pragma once

#include "common/sql/sql.h"
#include "model/tenant_defaults.h"

int tenant_defaults_load(struct sql_db *db, struct tenant_defaults *defaults);
int tenant_defaults_store(struct sql_db *db, const struct tenant_defaults *defaults);
