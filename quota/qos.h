/* QoS settings, and the arithmetic on them that the API and the nodes have to agree on. In all of
 * these, 0 means that nothing is set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum {
    QOS_MAX_WEIGHT = 10000,
    QOS_MAX_IOPS = 10 * 1000 * 1000,
    QOS_MAX_BURST_SECONDS = 24 * 60 * 60,
    QOS_MAX_BURST_FACTOR = 1000,
    QOS_SMALL_IO_BYTES = 4096, /* a smaller IO is charged to a pool as if it had this size */
    QOS_WHOLE_POOL = 1000 * 1000 * 1000,
};

enum qos_lane {
    QOS_READ,
    QOS_WRITE,
    QOS_LANE_COUNT,
};

/* A scope is the IO that a meter counts: one lane (reads or writes), or both. */
enum {
    QOS_ALL_LANES = QOS_LANE_COUNT,
    QOS_SCOPE_COUNT,
};

enum qos_unit {
    QOS_OPERATIONS,
    QOS_BYTES,
    QOS_UNIT_COUNT,
};

struct qos_meter {
    uint64_t limit, burst, burst_seconds, reservation;
    /* These raise the limit, burst and reservation with the size in GiB, up to `max`. qos_resolve()
     * clears them. */
    uint64_t limit_per_gib, burst_per_gib, reservation_per_gib, max;
};

struct qos {
    uint64_t weight;
    struct qos_meter meters[QOS_SCOPE_COUNT][QOS_UNIT_COUNT];
};

/* What a pool can do in a second. Each IO is charged against whichever rate it uses most of. With
 * 10,000 IOPS and 500 MiB/s, a 4 KiB read takes 1/10,000 of a second, and a 1 MiB read takes
 * 1/500. */
struct qos_capacity {
    uint64_t rates[QOS_SCOPE_COUNT][QOS_UNIT_COUNT];
};

/* Declares both variables, and visits every meter. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define qos_for_each_meter(scope, unit)                                                            \
    for (unsigned scope = 0; scope < QOS_SCOPE_COUNT; scope++)                                     \
        for (unsigned unit = 0; unit < QOS_UNIT_COUNT; unit++)
// NOLINTEND(bugprone-macro-parentheses)

/* As the REST API spells it. */
const char *qos_meter_name(unsigned scope, enum qos_unit unit);
uint64_t qos_max_rate(enum qos_unit unit);

/* The settings in force for an object of this size. Its own meters and weight replace those of its
 * policy. */
struct qos qos_resolve(const struct qos *policy, const struct qos *own, uint64_t size_bytes);

bool qos_is_empty(const struct qos *qos);
bool qos_scales(const struct qos *policy, const struct qos *own);

/* The rest takes resolved settings. */

bool qos_has_limit(const struct qos *qos);
bool qos_has_reservation(const struct qos *qos);

static inline uint64_t qos_reservation(const struct qos *qos, enum qos_unit unit)
{
    return qos->meters[QOS_ALL_LANES][unit].reservation;
}

/* The highest rate, in operations or in bytes, that the limits allow for reads and for writes
 * alike; 0 without a limit. */
uint64_t qos_lowest_limit(const struct qos *qos, enum qos_unit unit);
uint64_t qos_lowest_capacity(const struct qos_capacity *capacity, enum qos_unit unit);

/* -EINVAL for settings that contradict each other. */
int qos_check(const struct qos *qos, struct error *error);

/* The part of the pool's time that the reservations take, where the whole is QOS_WHOLE_POOL.
 * -ENODATA if the pool has no capacity to measure a reservation against. */
int64_t qos_reserved_part(const uint64_t reservation[QOS_UNIT_COUNT],
                          const struct qos_capacity *capacity);
