/* How much of the catalog one tenant or host can fill. Its share bounds each series of its audit
 * events, and the rows of each kind for which it has no quota. */
#pragma once

#include "api/core/op.h"
#include "model/tenant.h"

#define CATALOG_SHARE_LEAST_BYTES MIB

/* The setting. Without it, 256 MiB, or less if a SQLite catalog is on a small disk. */
uint64_t catalog_share_bytes(const struct service *service);

/* Refuses one more of QUOTA_VOLUMES or QUOTA_SNAPSHOTS, unless a quota decides that. */
int catalog_share_require_volume(struct op *op, const struct tenant *tenant, enum quota_key key);

/* Refuses one more dedicated session. The tenant's hosts bound its other sessions, and each session
 * bounds its attachments. */
int catalog_share_require_session(struct op *op, const struct tenant *tenant);
