/* The catalog's tables. schema/ has the SQL that leads to each version. */
#pragma once

#include "common/sql/sql.h"

extern const struct sql_schema catalog_schema;
