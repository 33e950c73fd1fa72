/* Choosing a pool's type from its option, and what the node derives from the type's capabilities.
 */
#include <stdio.h>

#include "blockd/store/ceph/type.h"
#include "blockd/store/disk/type.h"
#include "blockd/store/file/type.h"
#include "blockd/store/missing_pool.h"
#include "blockd/store/pool_types.h"
#include "tests/unit/unit.h"

static struct pool_config config;

static int parse(const char *given, bool is_in_file)
{
    static char text[256];
    struct error error;

    snprintf(text, sizeof(text), "%s", given);
    config = (struct pool_config){.name = "pool"};
    return pool_config_parse(text, is_in_file, &config, &error);
}

TEST(a_prefix_chooses_the_type)
{
    assert_int_equal(parse("rbd:volumes,user=berth", false), 0);
    assert_ptr_equal(config.type, &ceph_pool_type);
    assert_string_equal(config.location, "volumes");
    assert_string_equal(config.options[CEPH_USER], "berth");
    assert_null(config.options[CEPH_CONF]);
    assert_int_equal(parse("disk:/dev/disk/by-path/pci-0000:01:00.0,cache=writeback", true), 0);
    assert_ptr_equal(config.type, &disk_pool_type);
    assert_string_equal(config.location, "/dev/disk/by-path/pci-0000:01:00.0");
    assert_true(config.write_back);
    assert_int_equal(parse("disk:", false), -EINVAL);
}

TEST(any_other_text_is_a_directory)
{
    assert_int_equal(parse("/srv/rbd:x,io=buffered,cache=writeback", true), 0);
    assert_ptr_equal(config.type, &file_pool_type);
    assert_string_equal(config.location, "/srv/rbd:x");
    assert_true(config.write_back && config.options[FILE_BUFFERED]);
    assert_int_equal(parse("rbd,io=direct", false), 0);
    assert_ptr_equal(config.type, &file_pool_type);
    assert_false(config.write_back || config.options[FILE_BUFFERED]);
}

TEST(a_type_takes_only_its_own_suffixes)
{
    assert_int_equal(parse("rbd:volumes,cache=writeback", false), -EINVAL);
    assert_int_equal(parse("disk:/srv/pool,io=buffered", false), -EINVAL);
    assert_int_equal(parse("/srv,user=berth", false), -EINVAL);
}

TEST(paths_in_a_config_file_are_absolute)
{
    assert_int_equal(parse("srv", true), -EINVAL);
    assert_int_equal(parse("disk:pool", true), -EINVAL);
    assert_int_equal(parse("rbd:volumes,conf=ceph.conf", true), -EINVAL);
    assert_int_equal(parse("rbd:volumes,conf=ceph.conf", false), 0);
}

TEST(copies_cross_only_between_local_pools)
{
    const struct pool files[] = {{.type = &file_pool_type}, {.type = &file_pool_type}};
    const struct pool ceph[] = {{.type = &ceph_pool_type}, {.type = &ceph_pool_type}};
    const struct pool disk = {.type = &disk_pool_type};

    assert_true(pool_can_copy_from(&files[0], &files[1]));
    assert_true(pool_can_copy_from(&files[0], &disk) && pool_can_copy_from(&disk, &files[0]));
    assert_true(pool_can_copy_from(&ceph[0], &ceph[0]));
    assert_false(pool_can_copy_from(&ceph[0], &ceph[1]));
    assert_false(pool_can_copy_from(&files[0], &ceph[0]));
    assert_false(pool_can_copy_from(&ceph[0], &files[0]));
    assert_false(pool_can_copy_from(&disk, &ceph[0]) || pool_can_copy_from(&ceph[0], &disk));
}

static int take_over_while_missing(const struct pool_config *of_pool)
{
    struct pool pool = missing_pool("pool", of_pool);

    return pool_take_over(&pool, "vol_0123456789abcdef01234567", 1);
}

TEST(nothing_is_taken_over_in_a_missing_pool_that_may_be_shared)
{
    assert_int_equal(take_over_while_missing(NULL), POOL_MISSING);
    assert_int_equal(take_over_while_missing(&(struct pool_config){.type = &ceph_pool_type}),
                     POOL_MISSING);
    assert_int_equal(take_over_while_missing(&(struct pool_config){.type = &file_pool_type}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_chooses_the_type),
        cmocka_unit_test(any_other_text_is_a_directory),
        cmocka_unit_test(a_type_takes_only_its_own_suffixes),
        cmocka_unit_test(paths_in_a_config_file_are_absolute),
        cmocka_unit_test(copies_cross_only_between_local_pools),
        cmocka_unit_test(nothing_is_taken_over_in_a_missing_pool_that_may_be_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
