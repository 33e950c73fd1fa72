#include <errno.h>
#include <string.h>

#include "host/drivers/rnbd_fused_reads.h"
#include "host/drivers/rnbd_sysfs.h"
#include "tests/unit/unit.h"

TEST(a_refusal_keeps_its_errno_and_names_the_cause)
{
    const struct {
        int number;
        const char *cause, *name;
    } cases[] = {
        {EACCES, "not accept the credential", "(EACCES)"},
        {EKEYEXPIRED, "expired", "(EKEYEXPIRED)"},
        {EKEYREVOKED, "revoked or replaced", "(EKEYREVOKED)"},
        {EKEYREJECTED, "used by another client", "(EKEYREJECTED)"},
        {ENOENT, "detached", "(ENOENT)"},
        {EROFS, "read-only", "(EROFS)"},
        {EREMOTEIO, "volume has failed", "(EREMOTEIO)"},
        {ENOMEM, "pin memory", "(ENOMEM)"},
        {ECONNRESET, "nothing listens", "(ECONNRESET)"},
        {EHOSTUNREACH, "no RDMA route", "(EHOSTUNREACH)"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct error error;
        assert_int_equal(rnbd_explain(-cases[i].number, &error), -cases[i].number);
        assert_non_null(strstr(error.text, cases[i].cause));
        assert_non_null(strstr(error.text, cases[i].name));
    }
}

TEST(the_kernels_einval_is_not_taken_for_a_mistake_of_the_user)
{
    struct error error;

    assert_int_equal(rnbd_explain(-EINVAL, &error), -EIO);
    assert_non_null(strstr(error.text, "Invalid argument"));
}

static void expect_choice(const char *const *releases, int by_itself, int if_asked)
{
    struct error error;

    for (; *releases; releases++) {
        assert_int_equal(rnbd_choose_fused_reads(FUSED_READS_AUTO, *releases, &error), by_itself);
        assert_int_equal(rnbd_choose_fused_reads(FUSED_READS_ALWAYS, *releases, &error), if_asked);
        assert_int_equal(rnbd_choose_fused_reads(FUSED_READS_NEVER, *releases, &error), 0);
    }
}

TEST(only_checked_kernels_get_fused_reads_unasked)
{
    expect_choice(LIST("6.12.0", "6.12-rc7", "6.12.57+deb13-amd64", "6.18.5", "7.0.0-1"), 1, 1);
    expect_choice(LIST("6.13.0", "6.120.1", "7.12.0", "7.30.1", "10.1"), 0, 1);
    expect_choice(LIST("6.1.0-41", "6.11.11", "6.2.16", "5.15.0", "6", "", "x"), 0, -ENOTSUP);
}

TEST(a_node_that_needs_fused_reads_gets_the_remedy_for_this_kernel)
{
    const char *const remedies[][2] = {
        {"6.1.0", "Linux 6.12"}, {"9.0.0", "--fused-reads"}, {"6.12.0", "turn fused reads on"}};
    struct error error;

    for (size_t i = 0; i < ARRAY_COUNT(remedies); i++) {
        assert_int_equal(rnbd_refuse_plain_reads(remedies[i][0], &error), -ENOTSUP);
        for (const char *const *each = LIST("rdma-core 47", remedies[i][1], "nvme-rdma"); *each;
             each++)
            assert_non_null(strstr(error.text, *each));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_keeps_its_errno_and_names_the_cause),
        cmocka_unit_test(the_kernels_einval_is_not_taken_for_a_mistake_of_the_user),
        cmocka_unit_test(only_checked_kernels_get_fused_reads_unasked),
        cmocka_unit_test(a_node_that_needs_fused_reads_gets_the_remedy_for_this_kernel),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
