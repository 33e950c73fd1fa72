#include "blockd/io_stats.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

static const int64_t start_ns = 1000 * NS_PER_SECOND;

static struct io_report report_at(const struct io_stats *stats, int64_t now_ns)
{
    struct io_report report = {0};

    io_report_add(&report, stats, now_ns);
    return report;
}

TEST(a_percentile_is_at_most_an_eighth_too_high)
{
    for (int64_t ns = 10 * 1000; ns < 100 * (int64_t)NS_PER_SECOND; ns += ns / 7) {
        struct io_stats stats = {0};
        for (int i = 0; i < 100; i++)
            io_stats_record(&stats, QOS_READ, 512, 0, i < 2 ? ns : 0, start_ns);
        struct io_report report = report_at(&stats, start_ns);
        assert_in_range(io_tally_percentile_ns(report.recent, 990), ns, ns + ns / 8);
        assert_int_equal(io_tally_percentile_ns(report.recent, 980), 1024);
    }
}

TEST(rates_are_recent_and_totals_are_not)
{
    struct io_stats stats = {0};
    int64_t now_ns = start_ns;

    for (; now_ns < start_ns + 60 * (int64_t)NS_PER_SECOND; now_ns += NS_PER_MS)
        io_stats_record(&stats, QOS_WRITE, 512, 7, 0, now_ns);
    struct io_report report = report_at(&stats, now_ns);
    assert_in_range(report.recent[QOS_WRITE].counts.operations * NS_PER_SECOND /
                        io_recent_ns(now_ns),
                    999, 1000);
    report = report_at(&stats, now_ns + 7 * NS_PER_SECOND);
    assert_int_equal(report.recent[QOS_WRITE].counts.operations, 0);
    assert_int_equal(io_tally_percentile_ns(&report.recent[QOS_WRITE], 500), 0);
    assert_int_equal(report.totals[QOS_WRITE].counts.bytes, 60000 * 512);
    assert_int_equal(report.totals[QOS_WRITE].counts.throttled_ns, 60000 * 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_percentile_is_at_most_an_eighth_too_high),
        cmocka_unit_test(rates_are_recent_and_totals_are_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
