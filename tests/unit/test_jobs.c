#include <errno.h>
#include <stdatomic.h>

#include "common/keyed_jobs.h"
#include "common/latch.h"
#include "common/os/job.h"
#include "common/retry.h"
#include "tests/unit/unit.h"

struct blocked_work {
    struct job job;
    struct latch may_end;
    atomic_uint runs;
};

static void count_and_block(void *context, UNUSED const char *id)
{
    struct blocked_work *work = context;

    work->runs++;
    latch_wait(&work->may_end, LATCH_FOREVER);
}

static int block_and_fail(struct job *job)
{
    count_and_block(CONTAINER_OF(job, struct blocked_work, job), NULL);
    return -EIO;
}

TEST(a_job_ends_once_and_is_due_again_after_its_pause)
{
    struct retry retry = retry_for(30, 1);
    struct blocked_work work = {0};

    latch_init(&work.may_end);
    assert_true(job_is_due(&work.job, UINT64_MAX));
    assert_true(job_start(&work.job, block_and_fail));
    assert_false(job_has_ended(&work.job));
    assert_false(job_is_due(&work.job, 0));

    latch_open(&work.may_end);
    while (!job_has_ended(&work.job))
        assert_true(retry_wait(&retry));
    assert_int_equal(work.job.result, -EIO);
    assert_false(job_has_ended(&work.job));
    assert_true(job_is_due(&work.job, 0));
    assert_false(job_is_due(&work.job, UINT64_MAX));
}

TEST(keyed_jobs_run_one_for_each_id_up_to_their_limit)
{
    struct blocked_work work = {0};
    struct keyed_jobs jobs;

    latch_init(&work.may_end);
    keyed_jobs_init(&jobs, count_and_block, &work, 2);
    for (const char *const *id = LIST("a", "a", "b", "c"); *id; id++)
        keyed_jobs_start(&jobs, *id);
    latch_open(&work.may_end);
    keyed_jobs_join_all(&jobs);
    assert_int_equal(work.runs, 2);
}

TEST(a_keyed_job_that_has_ended_makes_room)
{
    struct retry retry = retry_for(30, 1);
    struct blocked_work work = {0};
    struct keyed_jobs jobs;

    latch_init(&work.may_end);
    latch_open(&work.may_end);
    keyed_jobs_init(&jobs, count_and_block, &work, 1);
    while (work.runs < 3) {
        keyed_jobs_start(&jobs, "a");
        assert_true(retry_wait(&retry));
    }
    keyed_jobs_join_all(&jobs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_ends_once_and_is_due_again_after_its_pause),
        cmocka_unit_test(keyed_jobs_run_one_for_each_id_up_to_their_limit),
        cmocka_unit_test(a_keyed_job_that_has_ended_makes_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
