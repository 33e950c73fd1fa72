/* When a worker submits an IO itself, on a clock that the test sets. */
#include "blockd/store/device_queue.h"
#include "tests/unit/unit.h"

enum {
    DEPTH = 16
};

static struct device_queue *queue;
static uint64_t now_ms;

struct attempt {
    device_stamp began;
    bool is_inline;
};

static struct attempt begin(uint32_t requests)
{
    struct io_uring_sqe entry = {0};
    device_stamp began =
        device_queue_enter(queue, requests, device_stamp_at(now_ms * NS_PER_MS), &entry);

    return (struct attempt){began, !(entry.flags & IOSQE_ASYNC)};
}

/* Returns whether the worker has submitted it. */
static bool run(unsigned ms)
{
    struct attempt io = begin(1);

    now_ms += ms;
    device_queue_leave(queue, 1, io.began);
    device_queue_note_answer(queue, io.began);
    return io.is_inline;
}

static int set_up(UNUSED void **state)
{
    queue = device_queue_get("disk", DEPTH);
    now_ms = coarse_ns() / NS_PER_MS;
    return !queue;
}

static int tear_down(UNUSED void **state)
{
    device_queue_put(queue);
    return 0;
}

TEST(a_disk_is_trusted_only_while_it_answers_quickly)
{
    assert_false(run(1));
    for (int i = 0; i < 1000; i++)
        assert_true(run(i % 10));
    now_ms += DEVICE_QUICK_MS;
    assert_false(run(1));
    assert_true(run(DEVICE_QUICK_MS));
    assert_false(run(DEVICE_QUICK_MS));
    assert_false(run(1));
    assert_true(run(1));
}

TEST(workers_fill_only_half_of_the_queue)
{
    run(1);
    struct attempt large = begin(DEPTH / 2 - 1);
    assert_true(large.is_inline);
    assert_true(begin(1).is_inline);
    assert_false(run(0));
    device_queue_leave(queue, DEPTH / 2 - 1, large.began);
    assert_true(run(0));
    assert_false(begin(DEPTH / 2).is_inline);
}

TEST(quick_answers_do_not_hide_an_io_that_is_stuck)
{
    run(1);
    struct attempt stuck = begin(1);
    for (int i = 0; i < 2 * DEVICE_QUICK_MS; i++)
        run(1);
    for (int i = 0; i < 1000; i++)
        assert_false(run(1));
    device_queue_leave(queue, 1, stuck.began);
    device_queue_note_answer(queue, stuck.began);
    run(1);
    assert_true(run(1));
}

TEST(the_clock_may_wrap)
{
    now_ms = (UINT64_C(1) << 32) - 100;
    run(1);
    for (int i = 0; i < 200; i++)
        assert_true(run(1));
}

TEST(pools_on_one_disk_share_its_queue)
{
    struct device_queue *others[] = {device_queue_get("disk", DEPTH), device_queue_get("", DEPTH),
                                     device_queue_get("", DEPTH)};

    assert_ptr_equal(others[0], queue);
    assert_ptr_not_equal(others[1], others[2]);
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        device_queue_put(others[i]);
}

#define WITH_QUEUE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_QUEUE(a_disk_is_trusted_only_while_it_answers_quickly),
        WITH_QUEUE(workers_fill_only_half_of_the_queue),
        WITH_QUEUE(quick_answers_do_not_hide_an_io_that_is_stuck),
        WITH_QUEUE(the_clock_may_wrap),
        WITH_QUEUE(pools_on_one_disk_share_its_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
