#include <sys/resource.h>
#include <sys/wait.h>

#include "blockd/ring.h"
#include "common/units.h"
#include "tests/unit/unit.h"

enum {
    NOBODY = 65534
};

/* Root has no limit on locked memory. */
static int make_many_rings_as_a_user(void)
{
    struct ring ring;

    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){2 * MIB, 2 * MIB}) < 0 ||
        (getuid() == 0 && setuid(NOBODY) < 0))
        return 2;
    for (int i = 0; i < 300; i++) {
        if (ring_init(&ring) < 0)
            return 1;
        ring_destroy(&ring);
    }
    return 0;
}

TEST(rings_that_were_just_destroyed_do_not_fail_a_new_one)
{
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(make_many_rings_as_a_user());
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_that_were_just_destroyed_do_not_fail_a_new_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
