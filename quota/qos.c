#include "quota/qos.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/units.h"

const char *qos_meter_name(unsigned scope, enum qos_unit unit)
{
    static const char *const names[QOS_SCOPE_COUNT][QOS_UNIT_COUNT] = {
        [QOS_READ] = {"read_iops", "read_bytes_per_second"},
        [QOS_WRITE] = {"write_iops", "write_bytes_per_second"},
        [QOS_ALL_LANES] = {"iops", "bytes_per_second"},
    };

    return names[scope][unit];
}

uint64_t qos_max_rate(enum qos_unit unit)
{
    return unit == QOS_BYTES ? TIB : QOS_MAX_IOPS;
}

static uint64_t lower_of(uint64_t a, uint64_t b)
{
    return a && b ? MIN(a, b) : a | b;
}

static uint64_t scale(uint64_t least, uint64_t per_gib, uint64_t size_bytes, uint64_t most)
{
    unsigned __int128 scaled = howmany((unsigned __int128)per_gib * size_bytes, GIB);

    return per_gib ? MAX(MAX(least, 1), MIN(scaled, most)) : least;
}

/* If the limit has grown past the burst, the burst is dropped. */
static struct qos_meter resolve_meter(const struct qos_meter *meter, enum qos_unit unit,
                                      uint64_t size_bytes)
{
    uint64_t most = lower_of(meter->max, qos_max_rate(unit));
    struct qos_meter resolved = {
        .limit = scale(meter->limit, meter->limit_per_gib, size_bytes, most),
        .reservation = scale(meter->reservation, meter->reservation_per_gib, size_bytes, most),
    };
    uint64_t burst = scale(meter->burst, meter->burst_per_gib, size_bytes, most);

    if (burst > resolved.limit) {
        resolved.burst = burst;
        resolved.burst_seconds = meter->burst_seconds ?: 1;
    }
    return resolved;
}

static const struct qos_meter *meter_in_force(const struct qos *policy, const struct qos *own,
                                              unsigned scope, enum qos_unit unit)
{
    static const struct qos_meter unset;
    const struct qos_meter *meter = &own->meters[scope][unit];

    return memcmp(meter, &unset, sizeof(unset)) == 0 ? &policy->meters[scope][unit] : meter;
}

struct qos qos_resolve(const struct qos *policy, const struct qos *own, uint64_t size_bytes)
{
    struct qos resolved = {.weight = own->weight ?: policy->weight};

    qos_for_each_meter (scope, unit)
        resolved.meters[scope][unit] =
            resolve_meter(meter_in_force(policy, own, scope, unit), unit, size_bytes);
    return resolved;
}

bool qos_is_empty(const struct qos *qos)
{
    static const struct qos empty;

    return memcmp(qos, &empty, sizeof(empty)) == 0;
}

bool qos_scales(const struct qos *policy, const struct qos *own)
{
    qos_for_each_meter (scope, unit) {
        const struct qos_meter *meter = meter_in_force(policy, own, scope, unit);
        if (meter->limit_per_gib || meter->burst_per_gib || meter->reservation_per_gib)
            return true;
    }
    return false;
}

bool qos_has_limit(const struct qos *qos)
{
    return qos_lowest_limit(qos, QOS_OPERATIONS);
}

bool qos_has_reservation(const struct qos *qos)
{
    return qos_reservation(qos, QOS_OPERATIONS) || qos_reservation(qos, QOS_BYTES);
}

uint64_t qos_lowest_capacity(const struct qos_capacity *capacity, enum qos_unit unit)
{
    uint64_t lowest = 0;

    for (unsigned scope = 0; scope < QOS_SCOPE_COUNT; scope++) {
        lowest = lower_of(lowest, capacity->rates[scope][unit]);
        if (unit == QOS_OPERATIONS)
            lowest =
                lower_of(lowest, howmany(capacity->rates[scope][QOS_BYTES], QOS_SMALL_IO_BYTES));
    }
    return lowest;
}

uint64_t qos_lowest_limit(const struct qos *qos, enum qos_unit wanted)
{
    struct qos_capacity limits;

    qos_for_each_meter (scope, unit)
        limits.rates[scope][unit] = qos->meters[scope][unit].limit;
    return qos_lowest_capacity(&limits, wanted);
}

int qos_check(const struct qos *qos, struct error *error)
{
    qos_for_each_meter (scope, unit) {
        const struct qos_meter *meter = &qos->meters[scope][unit];
        uint64_t lowest = qos_lowest_limit(qos, unit);

        if (meter->burst > meter->limit * QOS_MAX_BURST_FACTOR)
            return error_set(error, -EINVAL, "the burst of '%s' is more than %d times its limit",
                             qos_meter_name(scope, unit), QOS_MAX_BURST_FACTOR);
        if (lowest && meter->reservation > lowest)
            return error_set(error, -EINVAL,
                             "the reservation of '%s' is %" PRIu64
                             ", and the limits allow %" PRIu64,
                             qos_meter_name(scope, unit), meter->reservation, lowest);
    }
    return 0;
}

int64_t qos_reserved_part(const uint64_t reservation[QOS_UNIT_COUNT],
                          const struct qos_capacity *capacity)
{
    unsigned __int128 part = 0;

    for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++) {
        uint64_t lowest = qos_lowest_capacity(capacity, unit);
        if (!reservation[unit])
            continue;
        if (!lowest)
            return -ENODATA;
        part = MAX(part, MAX((unsigned __int128)reservation[unit] * QOS_WHOLE_POOL / lowest, 1));
    }
    /* Such a part is far too much in any case, and the cap keeps sums from overflowing. */
    return MIN(part, 1000 * (uint64_t)QOS_WHOLE_POOL);
}
