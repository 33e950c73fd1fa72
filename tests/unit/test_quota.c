#include "quota/last_quarter.h"
#include "quota/ledger.h"
#include "quota/qos.h"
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

TEST(a_grant_that_does_not_grow_fits_any_quota)
{
    const struct quota_amounts none = {0}, six = {.of[QUOTA_QUEUE_PAIRS] = 6},
                               nine = {.of[QUOTA_QUEUE_PAIRS] = 9};
    struct ledger ledger;

    ledger_init(&ledger);
    ledger_regrant(&ledger, &none, &six);
    ledger.limits.of[QUOTA_QUEUE_PAIRS] = 1;
    assert_true(ledger_admits(&ledger, &six, &six, &shortfall));
    ledger.limits.of[QUOTA_QUEUE_PAIRS] = 8;
    assert_false(ledger_admits(&ledger, &six, &nine, &shortfall));
    assert_true(shortfall.needed == 3 && shortfall.left == 2);
}

static struct qos_meter resolved_at(struct qos_meter meter, uint64_t size_bytes)
{
    struct qos policy = {0}, own = {0};

    policy.meters[0][0] = meter;
    return qos_resolve(&policy, &own, size_bytes).meters[0][0];
}

TEST(a_rate_per_gib_has_a_floor_and_a_ceiling_and_outgrows_its_burst)
{
    const struct qos_meter meter = {.limit = 100, .limit_per_gib = 3, .max = 16000, .burst = 3000};

    assert_int_equal(resolved_at(meter, 1ULL << 30).limit, 100);
    assert_int_equal(resolved_at(meter, 500ULL << 30).limit, 1500);
    assert_int_equal(resolved_at(meter, 500ULL << 30).burst_seconds, 1);
    assert_int_equal(resolved_at(meter, 2000ULL << 30).burst, 0);
    assert_int_equal(resolved_at(meter, INT64_MAX).limit, 16000);
    assert_int_equal(resolved_at((struct qos_meter){.limit_per_gib = 1}, 0).limit, 1);
}

TEST(greedy_tenants_leave_room_for_many_more)
{
    uint64_t used = 0, tenants = 0;

    for (uint64_t held; used < 256; tenants++, used += held) {
        for (held = 0; fair_amount_left(256, used + held, held);)
            held++;
        assert_in_range(held, 1, tenants ? 12 : 192);
    }
    assert_in_range(tenants, 20, 25);
    assert_int_equal(fair_amount_left(256, 0, 0), 192);
    assert_int_equal(fair_amount_left(256, 300, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(greedy_tenants_leave_room_for_many_more),
        cmocka_unit_test(a_quota_can_be_filled_exactly),
        cmocka_unit_test(an_exceeded_quota_stops_only_its_own_growth),
        cmocka_unit_test(no_sum_overflows),
        cmocka_unit_test(a_grant_that_does_not_grow_fits_any_quota),
        cmocka_unit_test(a_rate_per_gib_has_a_floor_and_a_ceiling_and_outgrows_its_burst),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
