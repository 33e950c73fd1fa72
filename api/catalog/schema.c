#include "api/catalog/schema.h"

#include "common/embed.h"

EMBED_TEXT(catalog_version_1, "api/catalog/schema/version_1.sql");
EMBED_TEXT(catalog_version_2, "api/catalog/schema/version_2.sql");
EMBED_TEXT(catalog_version_3, "api/catalog/schema/version_3.sql");

static const char *const migrations[] = {catalog_version_1, catalog_version_2, catalog_version_3};

const struct sql_schema catalog_schema = {
    .description = "a Berth catalog",
    .application_id = 0x42727443, /* "BrtC" */
    .migrations = migrations,
    .migration_count = ARRAY_COUNT(migrations),
};
