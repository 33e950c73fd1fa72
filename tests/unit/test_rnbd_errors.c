#include <errno.h>
#include <string.h>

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

TEST(only_kernels_from_6_12_get_fused_reads)
{
    for (const char *const *each = LIST("6.12.0", "6.12-rc7", "6.100.1", "7.0.0-1", "10.1"); *each;
         each++)
        assert_true(rnbd_release_takes_fused_reads(*each));
    for (const char *const *each = LIST("6.1.0-41", "6.11.11", "6.2.16", "5.15.0", "6", "", "x");
         *each; each++)
        assert_false(rnbd_release_takes_fused_reads(*each));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_keeps_its_errno_and_names_the_cause),
        cmocka_unit_test(the_kernels_einval_is_not_taken_for_a_mistake_of_the_user),
        cmocka_unit_test(only_kernels_from_6_12_get_fused_reads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
