/* The space guard over a pool that is only figures, at sizes that no test could fill. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blockd/store/guard/guard.h"
#include "common/latch.h"
#include "tests/unit/unit.h"

enum {
    TENANTS_MAX = 40
};

/* Each tenant has one huge thin volume, whose ID is the tenant's number. */
static struct {
    struct pool pool;
    struct space_guard *guard;
    struct space_account *accounts[TENANTS_MAX];
    size_t tenant_count;
    uint64_t total_bytes, mappable_bytes;
    _Atomic uint64_t held_bytes[TENANTS_MAX];
    atomic_uint weighings;
    struct latch may_weigh;
} rig;

static uint64_t used_bytes(void)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < rig.tenant_count; i++)
        sum += rig.held_bytes[i];
    return sum;
}

static int measure(UNUSED struct pool *pool, struct pool_space *space)
{
    *space = (struct pool_space){rig.total_bytes, rig.total_bytes - used_bytes(),
                                 .unmappable_bytes = rig.total_bytes - rig.mappable_bytes};
    return 0;
}

static int weigh(UNUSED struct pool *pool, const char *id, UNUSED struct pool_scales *scales,
                 uint64_t *bytes)
{
    latch_wait(&rig.may_weigh, LATCH_FOREVER);
    rig.weighings++;
    *bytes = rig.held_bytes[strtoul(id, NULL, 10)];
    return 0;
}

static int list(UNUSED void *context, const char *after_id, struct guarded_volume *volumes,
                UNUSED size_t capacity)
{
    for (size_t i = 0; !*after_id && i < rig.tenant_count; i++) {
        volumes[i] = (struct guarded_volume){.size_bytes = 1024 * TIB};
        snprintf(volumes[i].id, ID_SIZE, "%zu", i);
        memcpy(volumes[i].tenant_id, volumes[i].id, ID_SIZE);
    }
    return *after_id ? 0 : (int)rig.tenant_count;
}

static void start(size_t tenant_count, uint64_t total_bytes, uint64_t mappable_bytes)
{
    static const struct pool_ops ops = {.weigh = weigh, .space = measure};
    static const struct pool_type type = {0};

    memset(&rig, 0, sizeof(rig));
    rig.pool = (struct pool){&type, &ops, .allocation_bytes = MIB};
    rig.tenant_count = tenant_count;
    rig.total_bytes = total_bytes;
    rig.mappable_bytes = mappable_bytes;
    latch_init(&rig.may_weigh);
    assert_int_equal(space_guard_new(list, NULL, &rig.guard), 0);
    assert_int_equal(space_guard_start(rig.guard, &rig.pool), 0);
    for (size_t i = 0; i < tenant_count; i++) {
        char id[ID_SIZE];

        snprintf(id, sizeof(id), "%zu", i);
        assert_int_equal(space_account_open(rig.guard, id, &rig.accounts[i]), 0);
    }
}

static int stop(UNUSED void **state)
{
    latch_open(&rig.may_weigh);
    space_guard_stop(rig.guard);
    for (size_t i = 0; i < rig.tenant_count; i++)
        space_account_close(&rig.accounts[i]);
    space_guard_free(rig.guard);
    return 0;
}

static bool writes(size_t tenant, uint64_t bytes)
{
    const struct space_claim claim = {rig.accounts[tenant], CLAIM_WRITE, bytes};

    if (space_claim_take(&claim) < 0)
        return false;
    rig.held_bytes[tenant] += bytes;
    space_claim_end(&claim);
    return true;
}

static void *fill(void *tenant)
{
    while (writes((size_t)tenant, GIB))
        continue;
    return NULL;
}

TEST(each_greedy_tenant_leaves_an_eighth_of_what_it_holds)
{
    start(3, 9 * TIB, 9 * TIB);
    latch_open(&rig.may_weigh);
    for (size_t tenant = 0; tenant < 2; tenant++) {
        fill((void *)tenant);
        uint64_t least_bytes = rig.held_bytes[tenant] / 8;
        assert_in_range(rig.total_bytes - used_bytes(), least_bytes, least_bytes + 2 * GIB);
    }
    assert_true(space_account_is_refused(rig.accounts[0]));
    assert_false(space_account_is_refused(rig.accounts[2]));
    assert_true(writes(2, 64 * GIB));
}

TEST(many_equal_tenants_use_nearly_all_of_the_pool_but_never_all)
{
    pthread_t threads[TENANTS_MAX];

    start(TENANTS_MAX, 8 * TIB, 8 * TIB);
    latch_open(&rig.may_weigh);
    for (size_t i = 1; i < TENANTS_MAX; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fill, (void *)i), 0);
    for (size_t i = 1; i < TENANTS_MAX; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 1; i < TENANTS_MAX; i++)
        assert_true(rig.total_bytes - used_bytes() < rig.held_bytes[i] / 8 + 2 * GIB);
    assert_true(writes(0, 16 * MIB));
}

TEST(a_lone_tenant_gets_the_whole_pool_and_is_never_weighed)
{
    start(1, TIB, TIB);
    fill((void *)0);
    assert_int_equal(used_bytes(), TIB);
    assert_int_equal(rig.weighings, 0);
}

TEST(a_roomy_pool_is_neither_watched_nor_weighed)
{
    start(2, 8 * TIB, 8 * TIB);
    latch_open(&rig.may_weigh);
    assert_true(writes(0, 5 * TIB) && writes(1, GIB));
    assert_false(space_account_is_watched(rig.accounts[0]));
    assert_int_equal(rig.weighings, 0);
    assert_true(writes(0, 2 * TIB) && writes(1, GIB));
    assert_true(space_account_is_watched(rig.accounts[0]));
}

TEST(the_memory_for_maps_is_shared_as_the_space_is)
{
    start(2, 90 * TIB, 9 * TIB);
    latch_open(&rig.may_weigh);
    fill((void *)0);
    assert_in_range(rig.held_bytes[0], 8 * TIB - 2 * GIB, 8 * TIB);
    assert_true(writes(1, 512 * GIB));
}

TEST(a_write_does_not_wait_for_ever_for_a_census)
{
    start(2, 9 * TIB, 9 * TIB);
    rig.held_bytes[0] = 8 * TIB + 512 * GIB;
    assert_true(writes(1, GIB));
    assert_int_equal(rig.weighings, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_greedy_tenant_leaves_an_eighth_of_what_it_holds, stop),
        cmocka_unit_test_teardown(many_equal_tenants_use_nearly_all_of_the_pool_but_never_all,
                                  stop),
        cmocka_unit_test_teardown(a_lone_tenant_gets_the_whole_pool_and_is_never_weighed, stop),
        cmocka_unit_test_teardown(a_roomy_pool_is_neither_watched_nor_weighed, stop),
        cmocka_unit_test_teardown(the_memory_for_maps_is_shared_as_the_space_is, stop),
        cmocka_unit_test_teardown(a_write_does_not_wait_for_ever_for_a_census, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
