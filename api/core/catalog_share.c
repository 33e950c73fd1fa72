#include "api/core/catalog_share.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "api/catalog/sessions.h"

#define USUAL_SHARE_BYTES (256 * MIB)
#define SHARES_PER_DISK 64
/* A volume with the largest labels, and their copy while it grows. */
#define OBJECT_BYTES (16 * KIB)

/* It goes by the disk's size. What is free would make a full disk erase the audit trail. */
uint64_t catalog_share_bytes(const struct service *service)
{
    uint64_t setting = service->settings->catalog_share_bytes;
    struct statvfs disk;

    if (setting || service->catalog.is_shared || statvfs(service->catalog.place, &disk) < 0 ||
        !disk.f_blocks)
        return setting ?: USUAL_SHARE_BYTES;
    uint64_t part = (uint64_t)disk.f_blocks * disk.f_frsize / SHARES_PER_DISK;
    return MIN(MAX(part, CATALOG_SHARE_LEAST_BYTES), USUAL_SHARE_BYTES);
}

static uint64_t most_objects(const struct op *op)
{
    return catalog_share_bytes(op->service) / OBJECT_BYTES;
}

int catalog_share_require_volume(struct op *op, const struct tenant *tenant, enum quota_key key)
{
    uint64_t most = most_objects(op);

    if (tenant->quota.of[key] != QUOTA_UNLIMITED || tenant->used.of[key] < most)
        return 0;
    return refuse(op, "limit_reached",
                  "A tenant without the quota '%s' may have %" PRIu64
                  ". The operator can set that quota to allow more.",
                  quota_key_name(key), most);
}

static uint64_t quota_if_set(const struct tenant *tenant, enum quota_key key)
{
    return tenant->quota.of[key] == QUOTA_UNLIMITED ? 0 : tenant->quota.of[key];
}

int catalog_share_require_session(struct op *op, const struct tenant *tenant)
{
    uint64_t by_quota =
        MAX(quota_if_set(tenant, QUOTA_VOLUMES), quota_if_set(tenant, QUOTA_SESSIONS));
    uint64_t by_share = most_objects(op), most = MAX(by_share, by_quota), count = 0;
    int r = sessions_count(op->db, tenant->id, &count);

    if (count < most)
        return r;
    return refuse(op, "limit_reached",
                  "The tenant has reached its limit of %" PRIu64
                  " sessions, and this attachment needs one of its own. The operator can set a "
                  "higher quota 'sessions'.",
                  most);
}
