/* Storms of reconnects, in virtual time. */
#include "common/clock.h"
#include "tests/storm/storm.h"
#include "tests/unit/unit.h"

/* A quarter of the benchmark's paths, with commands that take four times as long. So the storm
 * lasts as long, which is several times the timeouts of both sides. */
static const struct storm slow_card = {.sessions = 50,
                                       .connections = 65,
                                       .command_ns = 4 * NS_PER_MS,
                                       .is_virtual = true,
                                       .limit_seconds = 600};

enum {
    HANDSHAKE_SECONDS = 30,
    /* The watchdog knocks eight times within its 30 s. */
    KNOCK_MOST_MS = 30000 / 8,
};

static struct storm_report assert_converges(const struct storm *storm)
{
    const struct storm_report report = storm_run(storm);

    assert_int_equal(report.second_tries, 0);
    assert_int_equal(report.paths_back, report.paths);
    assert_in_range(report.longest_knock * 1000, 1, KNOCK_MOST_MS);
    assert_int_equal(report.spare_queue_pairs, 0);
    assert_int_equal(report.leaked_objects, 0);
    return report;
}

static struct storm_report assert_converges_after(enum storm_cause cause)
{
    struct storm storm = slow_card;

    storm.cause = cause;
    return assert_converges(&storm);
}

/* If all paths advanced together, they would all be back only at the very end. */
static void assert_oldest_finish_first(struct storm_report report)
{
    assert_in_range(100 * report.half_back / report.all_back, 1, 75);
    assert_in_range(report.most_overtaken, 0, report.paths / 10);
}

TEST(after_a_restart_the_oldest_paths_finish_first_and_none_tries_twice)
{
    assert_oldest_finish_first(assert_converges_after(STORM_RESTART));
}

TEST(clients_that_all_disconnect_come_back_while_their_old_paths_are_freed)
{
    assert_oldest_finish_first(assert_converges_after(STORM_DISCONNECT));
}

TEST(clients_come_back_after_an_outage_that_the_server_has_not_noticed)
{
    assert_oldest_finish_first(assert_converges_after(STORM_OUTAGE));
}

/* The server hears about each old connection, in the same queue as the new requests. */
TEST(requests_are_not_stuck_behind_the_events_of_large_hosts)
{
    struct storm storm = slow_card;

    storm.cause = STORM_OUTAGE;
    storm.sessions = 6;
    storm.connections = 1025;
    storm.command_ns = 100 * NS_PER_MS;
    storm.limit_seconds = 10000;
    assert_converges(&storm);
}

TEST(a_path_that_keeps_making_progress_outlasts_the_handshake_timeout)
{
    struct storm storm = slow_card;

    storm.sessions = 1;
    storm.command_ns = 100 * NS_PER_MS;
    assert_true(assert_converges(&storm).first_back > HANDSHAKE_SECONDS);
}

TEST(requests_beyond_the_backlog_are_served_when_they_are_repeated)
{
    struct storm storm = slow_card;

    storm.sessions = 1100;
    storm.connections = 3;
    storm.command_ns = NS_PER_MS;
    assert_converges(&storm);
}

TEST(paths_that_stall_are_dropped_and_hold_up_no_others)
{
    struct storm storm = slow_card;

    storm.stalling_paths = 10;
    const struct storm_report report = assert_converges(&storm);
    assert_in_range(report.longest_stall, HANDSHAKE_SECONDS - 1, 2 * HANDSHAKE_SECONDS);
    assert_true(report.first_back < HANDSHAKE_SECONDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_a_restart_the_oldest_paths_finish_first_and_none_tries_twice),
        cmocka_unit_test(clients_that_all_disconnect_come_back_while_their_old_paths_are_freed),
        cmocka_unit_test(clients_come_back_after_an_outage_that_the_server_has_not_noticed),
        cmocka_unit_test(requests_are_not_stuck_behind_the_events_of_large_hosts),
        cmocka_unit_test(a_path_that_keeps_making_progress_outlasts_the_handshake_timeout),
        cmocka_unit_test(requests_beyond_the_backlog_are_served_when_they_are_repeated),
        cmocka_unit_test(paths_that_stall_are_dropped_and_hold_up_no_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
