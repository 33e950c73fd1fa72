/* Quotas as the REST API and the node protocol spell them. */
#pragma once

#include "common/json/fields.h"
#include "quota/limits.h"

/* Applies the field as a merge patch: what is absent stays, and null lifts a limit. */
void quota_read(struct json_fields *fields, const char *name, struct quota_amounts *limits);

/* Returns a new object with the keys from `first` on, or NULL without memory. QUOTA_UNLIMITED
 * becomes null. */
json_t *quota_to_json(const struct quota_amounts *amounts, enum quota_key first);
