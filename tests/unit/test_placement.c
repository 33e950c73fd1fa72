/* Which worker gets a session, lists of CPUs, and which completion vector a queue gets. */
#include <errno.h>

#include "blockd/cpu_list.h"
#include "blockd/load.h"
#include "common/clock.h"
#include "common/macros.h"
#include "tests/unit/unit.h"
#include "transport/locality.h"

enum {
    WORKERS = 4,
    MELLANOX = 0x02c9,
    INTEL = 0x8086,
};

static struct load loads[WORKERS];
static uint64_t now_ns;

static int reset(UNUSED void **state)
{
    now_ns = NS_PER_SECOND;
    for (size_t i = 0; i < WORKERS; i++)
        load_init(&loads[i], now_ns);
    return 0;
}

static void work_for(unsigned seconds, const unsigned percents[WORKERS])
{
    for (unsigned passed = 0; passed < seconds; passed += 2) {
        now_ns += 2 * NS_PER_SECOND;
        for (size_t i = 0; i < WORKERS; i++) {
            loads[i].busy_ns += 2 * NS_PER_SECOND / 100 * percents[i];
            load_sample(&loads[i], now_ns);
        }
    }
}

static size_t add_session(void)
{
    size_t chosen = load_choose((struct load *[]){loads, loads + 1, loads + 2, loads + 3}, WORKERS);

    load_add_session(&loads[chosen]);
    return chosen;
}

TEST(load_is_that_of_the_last_seconds)
{
    work_for(60, (unsigned[]){90, 0, 0, 0});
    assert_float_equal(loads[0].measured, 0.9, 0.001);
    work_for(2, (unsigned[]){0, 0, 0, 0});
    assert_float_equal(loads[0].measured, 0.6, 0.001);
    work_for(4, (unsigned[]){0, 200, 0, 0});
    assert_float_equal(loads[0].measured, 0, 0.001);
    assert_float_equal(loads[1].measured, 1, 0.001);
}

TEST(the_idlest_worker_is_chosen_although_it_has_the_most_sessions)
{
    for (int i = 0; i < 20; i++)
        load_add_session(&loads[2]);
    work_for(60, (unsigned[]){80, 50, 10, 30});
    assert_int_equal(add_session(), 2);
}

TEST(a_burst_is_spread_and_spares_only_the_busiest)
{
    work_for(60, (unsigned[]){95, 22, 11, 28});
    for (int i = 0; i < 12; i++)
        add_session();
    assert_int_equal(loads[0].sessions, 0);
    for (size_t i = 1; i < WORKERS; i++)
        assert_in_range(loads[i].sessions, 3, 5);
}

TEST(among_workers_that_are_about_as_busy_the_sessions_are_even)
{
    for (int i = 0; i < 40; i++) {
        add_session();
        work_for(60, (unsigned[]){3, 1, 0, 2});
    }
    for (size_t i = 0; i < WORKERS; i++)
        assert_int_equal(loads[i].sessions, 10);
}

TEST(sessions_that_have_come_and_gone_leave_no_load)
{
    work_for(60, (unsigned[]){0, 50, 50, 50});
    for (int i = 0; i < 100; i++) {
        assert_int_equal(add_session(), 0);
        load_remove_session(&loads[0]);
    }
}

static cpu_set_t cpus_from(int first, int last, int step)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (int cpu = first; cpu <= last; cpu += step)
        CPU_SET(cpu, &cpus);
    return cpus;
}

TEST(lists_of_cpus_are_written_as_ranges)
{
    cpu_set_t cpus = cpus_from(2, 5, 1);
    char text[CPU_LIST_SIZE];

    CPU_SET(8, &cpus);
    CPU_SET(CPU_SETSIZE - 2, &cpus);
    CPU_SET(CPU_SETSIZE - 1, &cpus);
    assert_string_equal(cpu_list_format(text, &cpus), "2-5,8,1022-1023");

    cpus = cpus_from(0, CPU_SETSIZE, 1);
    for (int cpu = 2; cpu < CPU_SETSIZE; cpu += 3)
        CPU_CLR(cpu, &cpus);
    assert_memory_equal(cpu_list_format(text, &cpus), "0-1,3-4,", 8); /* the longest there is */
}

TEST(only_plain_lists_of_cpus_that_exist_are_read)
{
    const char *const *wrong = LIST("", ",", "0,", ",0", "-0", "0-", "1-0", "0-0-0", "0 ", " 0",
                                    "+0", "all", "0x0", "1024", "0-99999999999999999999999");
    char text[CPU_LIST_SIZE];
    struct error error;
    cpu_set_t cpus;

    for (; *wrong; wrong++)
        assert_int_equal(cpu_list_parse(*wrong, &cpus, &error), -EINVAL);
    assert_int_equal(cpu_list_parse("0,0-0", &cpus, &error), 0);
    assert_string_equal(cpu_list_format(text, &cpus), "0");
}

static void assert_vectors(uint32_t vendor, int count, cpu_set_t near, const char *expected)
{
    cpu_set_t used = cpus_from(0, -1, 1);
    char text[CPU_LIST_SIZE];

    for (unsigned turn = 0; turn < 64; turn++)
        CPU_SET(completion_vector_at(turn, vendor, count, &near), &used);
    assert_string_equal(cpu_list_format(text, &used), expected);
}

TEST(vectors_are_those_that_the_driver_puts_on_the_node_of_the_card)
{
    assert_vectors(MELLANOX, 32, cpus_from(16, 31, 1), "0-15");
    assert_vectors(MELLANOX, 8, cpus_from(16, 31, 1), "0-7");
    assert_vectors(INTEL, 32, cpus_from(16, 31, 1), "16-31");
    assert_vectors(INTEL, 8, cpus_from(1, 31, 2), "1,3,5,7");
}

TEST(all_vectors_are_used_if_none_is_near)
{
    assert_vectors(INTEL, 8, cpus_from(16, 31, 1), "0-7");
    assert_vectors(MELLANOX, 32, numa_node_cpus(NO_NUMA_NODE), "0-31");
    assert_vectors(MELLANOX, 0, numa_node_cpus(NO_NUMA_NODE), "0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(load_is_that_of_the_last_seconds, reset),
        cmocka_unit_test_setup(the_idlest_worker_is_chosen_although_it_has_the_most_sessions,
                               reset),
        cmocka_unit_test_setup(a_burst_is_spread_and_spares_only_the_busiest, reset),
        cmocka_unit_test_setup(among_workers_that_are_about_as_busy_the_sessions_are_even, reset),
        cmocka_unit_test_setup(sessions_that_have_come_and_gone_leave_no_load, reset),
        cmocka_unit_test(lists_of_cpus_are_written_as_ranges),
        cmocka_unit_test(only_plain_lists_of_cpus_that_exist_are_read),
        cmocka_unit_test(vectors_are_those_that_the_driver_puts_on_the_node_of_the_card),
        cmocka_unit_test(all_vectors_are_used_if_none_is_near),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
