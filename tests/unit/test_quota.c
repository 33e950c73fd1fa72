#include "quota/limits.h"
#include "tests/unit/unit.h"

static struct quota_shortfall shortfall;

static bool admits_bytes(uint64_t limit, uint64_t used, uint64_t needed)
{
    const struct quota_amounts limits = {{limit, 1}}, in_use = {{used, 0}}, wanted = {{needed, 1}};

    return quota_admits(&limits, &in_use, &wanted, &shortfall);
}

TEST(a_quota_can_be_filled_exactly)
{
    assert_true(admits_bytes(10, 6, 4));
    assert_false(admits_bytes(10, 6, 5));
    assert_string_equal(quota_key_name(shortfall.key), "capacity_bytes");
    assert_int_equal(shortfall.needed, 5);
    assert_int_equal(shortfall.left, 4);
}

TEST(an_exceeded_quota_stops_only_its_own_growth)
{
    assert_true(admits_bytes(10, 20, 0));
    assert_false(admits_bytes(10, 20, 1));
    assert_int_equal(shortfall.left, 0);
}

TEST(no_sum_overflows)
{
    assert_true(admits_bytes(QUOTA_UNLIMITED, QUOTA_UNLIMITED - 1, 1));
    assert_false(admits_bytes(QUOTA_UNLIMITED, QUOTA_UNLIMITED - 1, 2));
    assert_false(admits_bytes(QUOTA_UNLIMITED, 2, UINT64_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quota_can_be_filled_exactly),
        cmocka_unit_test(an_exceeded_quota_stops_only_its_own_growth),
        cmocka_unit_test(no_sum_overflows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
