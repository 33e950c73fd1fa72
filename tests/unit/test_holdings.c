#include <stdio.h>

#include "blockd/control/state/tenants.h"
#include "common/index.h"
#include "tests/unit/unit.h"

enum {
    VOLUMES_MAX = 256
};

static const struct pool_type disk_type = {0}, remote_type = {.open_bytes = 512 * KIB,
                                                              .bytes_per_open_byte = 16 * MIB};

static struct rig {
    struct node node;
    struct pool pool;
    struct tenant greedy, modest;
    struct volume volumes[VOLUMES_MAX];
    struct attachment attachments[VOLUMES_MAX];
    size_t count;
    struct problem problem;
} rig;

static void set_up(const struct pool_type *type, uint64_t memory_bytes)
{
    memset(&rig, 0, sizeof(rig));
    pthread_mutex_init(&rig.node.lock, NULL);
    rig.pool.type = type;
    rig.node.pools[0].pool = &rig.pool;
    rig.node.holdings.limits.of[HOLDING_MEMORY_BYTES] = memory_bytes;
}

static bool attach(struct tenant *tenant, uint64_t size_bytes)
{
    struct volume *volume = &rig.volumes[rig.count];

    assert_true(rig.count < VOLUMES_MAX);
    *volume = (struct volume){.size_bytes = size_bytes, .tenant = tenant, .slot = rig.node.pools};
    snprintf(volume->id, sizeof(volume->id), "vol_%zu", rig.count);
    list_init(&volume->attachments);
    if (holdings_admit_attachment_locked(&rig.node, tenant, volume, &rig.problem) < 0)
        return false;
    list_append(&volume->attachments, &rig.attachments[rig.count++].volume_link);
    assert_int_equal(index_add(&rig.node.volumes, volume), 0);
    holdings_recount_locked(&rig.node, volume);
    return true;
}

static void detach_all(void)
{
    for (size_t i = 0; i < rig.count; i++) {
        list_remove(&rig.attachments[i].volume_link);
        holdings_recount_locked(&rig.node, &rig.volumes[i]);
        index_remove(&rig.node.volumes, &rig.volumes[i]);
    }
    assert_int_equal(rig.node.holdings.held.of[HOLDING_MEMORY_BYTES], 0);
    assert_int_equal(rig.greedy.holdings.of[HOLDING_MEMORY_BYTES], 0);
    assert_null(rig.node.holdings.charges);
}

TEST(attachments_in_a_disk_pool_take_memory_and_no_descriptors)
{
    set_up(&disk_type, MIB);
    while (attach(&rig.greedy, TIB))
        continue;
    assert_non_null(strstr(rig.problem.detail.text, "memory"));
    assert_in_range(rig.count * sizeof(struct attachment), MIB / 4, MIB * 3 / 4);
    assert_true(attach(&rig.modest, TIB) && attach(&rig.modest, TIB));
    detach_all();
}

TEST(an_image_takes_memory_by_its_size)
{
    set_up(&remote_type, 256 * MIB);
    while (attach(&rig.greedy, 512 * TIB))
        continue;
    assert_int_equal(rig.count, 5);
    assert_true(attach(&rig.greedy, GIB));
    assert_true(attach(&rig.modest, 512 * TIB));
    detach_all();
}

TEST(growing_an_attached_image_is_no_way_around_the_bound)
{
    size_t grown = 0;

    set_up(&remote_type, 256 * MIB);
    for (int i = 0; i < 8; i++)
        assert_true(attach(&rig.greedy, GIB));
    while (grown < 8 &&
           holdings_admit_growth(&rig.node, rig.volumes[grown].id, 512 * TIB, &rig.problem) == 0) {
        rig.volumes[grown].size_bytes = 512 * TIB;
        holdings_recount(&rig.node, rig.volumes[grown++].id);
    }
    assert_int_equal(grown, 5);
    rig.node.holdings.limits.of[HOLDING_MEMORY_BYTES] = 0;
    assert_int_equal(holdings_admit_growth(&rig.node, "vol_0", 512 * TIB, &rig.problem), 0);
    detach_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attachments_in_a_disk_pool_take_memory_and_no_descriptors),
        cmocka_unit_test(an_image_takes_memory_by_its_size),
        cmocka_unit_test(growing_an_attached_image_is_no_way_around_the_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
