/* Rates and latencies of IO. One worker records, and any thread may read at any time, at the risk
 * of missing the IO of that instant. */
#pragma once

#include "common/latency.h"
#include "quota/qos.h"

enum {
    LATENCY_DOUBLINGS = LATENCY_CLASSES / 8,
    STATS_WINDOWS = 3,
};

struct io_counts {
    uint64_t operations, bytes, throttled_operations, throttled_ns;
};

struct io_tally {
    struct io_counts counts;
    uint32_t latencies[LATENCY_CLASSES];
};

/* It starts zeroed, and only grows. */
struct io_totals {
    struct io_counts counts;
    uint64_t latency_ns;
    uint64_t latencies[LATENCY_DOUBLINGS];
};

/* It starts zeroed. Windows are reused as time passes, so an idle volume costs nothing. */
struct io_stats {
    struct io_totals totals[QOS_LANE_COUNT];
    struct io_window {
        int64_t number;
        struct io_tally lanes[QOS_LANE_COUNT];
    } windows[STATS_WINDOWS];
};

/* It starts zeroed, and sums up any number of `io_stats`. */
struct io_report {
    struct io_totals totals[QOS_LANE_COUNT];
    struct io_tally recent[QOS_LANE_COUNT];
};

void io_stats_record(struct io_stats *stats, enum qos_lane lane, uint32_t bytes,
                     int64_t throttled_ns, int64_t latency_ns, int64_t now_ns);

void io_totals_add(struct io_totals sums[QOS_LANE_COUNT],
                   const struct io_totals totals[QOS_LANE_COUNT]);
void io_report_add(struct io_report *report, const struct io_stats *stats, int64_t now_ns);

/* How far back `recent` reaches: between four and seven seconds. */
int64_t io_recent_ns(int64_t now_ns);

/* The latency that at least `per_mille` thousandths of the IO stayed under, or 0 without IO. */
int64_t io_tally_percentile_ns(const struct io_tally *tally, unsigned per_mille);

/* The upper bound of the latencies in `io_totals.latencies[doubling]`. The last entry has no bound,
 * and also counts all slower IO. */
int64_t io_doubling_end_ns(unsigned doubling);
