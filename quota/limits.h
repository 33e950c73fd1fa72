/* The arithmetic of a tenant's quotas. The caller keeps the amounts, and serialises their use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The largest amount, so that every sum also fits a database's and JSON's signed integers. */
#define QUOTA_UNLIMITED ((uint64_t)INT64_MAX)

enum quota_key {
    QUOTA_CAPACITY_BYTES,
    QUOTA_VOLUMES,
    QUOTA_SNAPSHOTS,
    QUOTA_SESSIONS,
    QUOTA_QUEUE_PAIRS,
    QUOTA_MEMORY_REGIONS,
    QUOTA_PINNED_BYTES,
    QUOTA_KEY_COUNT,
    QUOTA_FIRST_OF_NODE =
        /* The catalog counts the keys before this one, and the nodes count the rest. */
        QUOTA_SESSIONS,
};

struct quota_amounts {
    uint64_t of[QUOTA_KEY_COUNT];
};

struct quota_shortfall {
    enum quota_key key;
    uint64_t needed, left;
};

/* As the REST API spells it. */
const char *quota_key_name(enum quota_key key);

struct quota_amounts quota_unlimited(void);

/* Whether `needed` fits on top of `used`; if not, gives the first key that falls short. A limit
 * that is exceeded already stops only the requests that need more of that key. */
bool quota_admits(const struct quota_amounts *limits, const struct quota_amounts *used,
                  const struct quota_amounts *needed, struct quota_shortfall *shortfall);
