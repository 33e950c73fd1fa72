#include "blockd/io_stats.h"

#include "common/macros.h"

#define READ_SHARED(object) __atomic_load_n(&(object), __ATOMIC_RELAXED)
#define WRITE_SHARED(object, value) __atomic_store_n(&(object), value, __ATOMIC_RELAXED)
#define ADD_SHARED(object, amount) WRITE_SHARED(object, (object) + (amount))

enum {
    WINDOW_SHIFT = 31, /* a little over two seconds */
};

RARELY_CALLED static void reuse_window(struct io_window *window, int64_t number)
{
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        struct io_tally *tally = &window->lanes[lane];
        WRITE_SHARED(tally->counts.operations, 0);
        WRITE_SHARED(tally->counts.bytes, 0);
        WRITE_SHARED(tally->counts.throttled_operations, 0);
        WRITE_SHARED(tally->counts.throttled_ns, 0);
        for (unsigned slot = 0; slot < LATENCY_CLASSES; slot++)
            WRITE_SHARED(tally->latencies[slot], 0);
    }
    __atomic_store_n(&window->number, number, __ATOMIC_RELEASE);
}

static inline void count(struct io_counts *counts, uint32_t bytes, int64_t throttled_ns)
{
    ADD_SHARED(counts->operations, 1);
    ADD_SHARED(counts->bytes, bytes);
    if (!throttled_ns)
        return;
    ADD_SHARED(counts->throttled_operations, 1);
    ADD_SHARED(counts->throttled_ns, throttled_ns);
}

void io_stats_record(struct io_stats *stats, enum qos_lane lane, uint32_t bytes,
                     int64_t throttled_ns, int64_t latency_ns, int64_t now_ns)
{
    int64_t number = now_ns >> WINDOW_SHIFT;
    struct io_window *window = &stats->windows[(uint32_t)number % STATS_WINDOWS];
    struct io_totals *totals = &stats->totals[lane];

    latency_ns = MAX(latency_ns, 0);
    unsigned slot = latency_class_of(latency_ns);
    if (window->number != number)
        reuse_window(window, number);
    count(&totals->counts, bytes, throttled_ns);
    ADD_SHARED(totals->latency_ns, latency_ns);
    ADD_SHARED(totals->latencies[slot >> LATENCY_CLASS_BITS], 1);
    count(&window->lanes[lane].counts, bytes, throttled_ns);
    ADD_SHARED(window->lanes[lane].latencies[slot], 1);
}

static void io_counts_add(struct io_counts *sum, const struct io_counts *counts)
{
    sum->operations += READ_SHARED(counts->operations);
    sum->bytes += READ_SHARED(counts->bytes);
    sum->throttled_operations += READ_SHARED(counts->throttled_operations);
    sum->throttled_ns += READ_SHARED(counts->throttled_ns);
}

void io_totals_add(struct io_totals sums[QOS_LANE_COUNT],
                   const struct io_totals totals[QOS_LANE_COUNT])
{
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        io_counts_add(&sums[lane].counts, &totals[lane].counts);
        sums[lane].latency_ns += READ_SHARED(totals[lane].latency_ns);
        for (unsigned i = 0; i < LATENCY_DOUBLINGS; i++)
            sums[lane].latencies[i] += READ_SHARED(totals[lane].latencies[i]);
    }
}

static void add_tally(struct io_tally *sum, const struct io_tally *tally)
{
    io_counts_add(&sum->counts, &tally->counts);
    for (unsigned slot = 0; slot < LATENCY_CLASSES; slot++)
        sum->latencies[slot] += READ_SHARED(tally->latencies[slot]);
}

void io_report_add(struct io_report *report, const struct io_stats *stats, int64_t now_ns)
{
    io_totals_add(report->totals, stats->totals);
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        for (unsigned i = 0; i < STATS_WINDOWS; i++) {
            const struct io_window *window = &stats->windows[i];
            int64_t number = __atomic_load_n(&window->number, __ATOMIC_ACQUIRE);
            if ((now_ns >> WINDOW_SHIFT) - number < STATS_WINDOWS)
                add_tally(&report->recent[lane], &window->lanes[lane]);
        }
    }
}

int64_t io_recent_ns(int64_t now_ns)
{
    const int64_t window_ns = (int64_t)1 << WINDOW_SHIFT;

    return now_ns % window_ns + (STATS_WINDOWS - 1) * window_ns;
}

int64_t io_tally_percentile_ns(const struct io_tally *tally, unsigned per_mille)
{
    return latency_percentile_ns(tally->latencies, per_mille);
}

int64_t io_doubling_end_ns(unsigned doubling)
{
    return latency_class_end_ns(((doubling + 1) << LATENCY_CLASS_BITS) - 1);
}
