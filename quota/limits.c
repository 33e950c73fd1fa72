#include "quota/limits.h"

const char *quota_key_name(enum quota_key key)
{
    static const char *const names[QUOTA_KEY_COUNT] = {
        [QUOTA_CAPACITY_BYTES] = "capacity_bytes", [QUOTA_VOLUMES] = "volumes",
        [QUOTA_SNAPSHOTS] = "snapshots",           [QUOTA_SESSIONS] = "sessions",
        [QUOTA_QUEUE_PAIRS] = "queue_pairs",       [QUOTA_MEMORY_REGIONS] = "memory_regions",
        [QUOTA_PINNED_BYTES] = "pinned_bytes",
    };

    return names[key];
}

struct quota_amounts quota_unlimited(void)
{
    struct quota_amounts limits;

    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++)
        limits.of[key] = QUOTA_UNLIMITED;
    return limits;
}

bool quota_admits(const struct quota_amounts *limits, const struct quota_amounts *used,
                  const struct quota_amounts *needed, struct quota_shortfall *shortfall)
{
    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
        uint64_t left = limits->of[key] > used->of[key] ? limits->of[key] - used->of[key] : 0;
        if (needed->of[key] > left) {
            *shortfall = (struct quota_shortfall){key, needed->of[key], left};
            return false;
        }
    }
    return true;
}
