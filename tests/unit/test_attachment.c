/* The rules between a front end and a store, over a store whose IO ends when the test says so. */
#include <errno.h>
#include <string.h>

#include "blockd/session.h"
#include "tests/unit/unit.h"

enum {
    SIZE = 1 << 20,
    LARGE_BYTES = 4 << 20,
    PENDING = 1,
};

struct tracked {
    struct io io;
    bool started;
    int status;
};

static struct volume volume;
static struct session session;
static struct attachment attachment;
static struct throttle throttle;
static struct throttle_port port;
static struct qos_tenant tenant;

static void hold(UNUSED struct store *store, UNUSED struct ring *ring, struct store_io *request)
{
    CONTAINER_OF(request, struct tracked, io.request)->started = true;
}

static void note_status(struct io *io, int status)
{
    CONTAINER_OF(io, struct tracked, io)->status = status;
}

static int set_up(UNUSED void **state)
{
    static struct store store = {.submit = hold};

    volume = (struct volume){.id = "test", .size_bytes = SIZE, .block_bytes = 512, .store = &store};
    attachment =
        (struct attachment){.session = &session, .volume = &volume, .mode = ACCESS_READ_WRITE};
    throttle_init(&throttle);
    throttle_port_init(&port, &throttle, NULL);
    port.now_ns = monotonic_ns();
    attachment_prepare(&attachment, &port);
    qos_tenant_init(&tenant);
    return qos_volume_add(&volume.qos, throttle.pools, &tenant, port.now_ns);
}

static int tear_down(UNUSED void **state)
{
    qos_volume_remove(&volume.qos, port.now_ns);
    return 0;
}

static int submit(struct tracked *tracked, enum store_op op, uint64_t offset, uint32_t bytes)
{
    *tracked = (struct tracked){
        .io = {.request = {.op = op, .offset = offset, .bytes = bytes}, .done = note_status},
        .status = PENDING,
    };
    attachment_submit(&attachment, &tracked->io);
    return tracked->status;
}

static int complete(struct tracked *tracked, int status)
{
    assert_true(tracked->started);
    tracked->io.request.done(&tracked->io.request, status);
    return tracked->status;
}

TEST(ranges_are_checked_without_overflow)
{
    static struct tracked io;

    assert_int_equal(submit(&io, STORE_READ, SIZE - 512, 1024), -EINVAL);
    assert_int_equal(submit(&io, STORE_WRITE, UINT64_MAX - 511, 1024), -EINVAL);
    assert_int_equal(submit(&io, STORE_ZERO, 100, 512), -EINVAL);
    assert_int_equal(submit(&io, STORE_READ, 0, 100), -EINVAL);
    assert_int_equal(submit(&io, STORE_WRITE, 0, 0), -EINVAL);
    assert_int_equal(submit(&io, STORE_READ, SIZE - 512, 512), PENDING);
    assert_int_equal(complete(&io, 0), 0);
}

TEST(a_reader_changes_nothing)
{
    static struct tracked io;

    attachment.mode = ACCESS_READ_ONLY;
    assert_int_equal(submit(&io, STORE_WRITE, 0, 512), -EROFS);
    assert_int_equal(submit(&io, STORE_ZERO, 0, 512), -EROFS);
    assert_false(io.started);
}

TEST(writes_are_durable_unless_the_client_flushes)
{
    static struct tracked through, back;

    submit(&through, STORE_WRITE, 0, 512);
    attachment.write_back = true;
    submit(&back, STORE_WRITE, 512, 512);
    assert_true(through.io.request.durable);
    assert_false(back.io.request.durable);
}

TEST(overlapping_changes_run_in_the_order_of_arrival)
{
    static struct tracked old, wide, newest, apart, read;

    submit(&old, STORE_WRITE, 0, 4096);
    submit(&wide, STORE_ZERO, 3584, 4096);
    submit(&newest, STORE_WRITE, 4096, 512); /* overlaps only the one that waits */
    submit(&apart, STORE_WRITE, 7680, 512);
    submit(&read, STORE_READ, 0, 4096);
    assert_true(old.started && apart.started && read.started);
    complete(&apart, 0);
    assert_false(wide.started || newest.started);
    complete(&old, 0);
    assert_false(newest.started);
    complete(&wide, 0);
    assert_int_equal(complete(&newest, 0), 0);
}

static bool overlap(const struct store_io *a, const struct store_io *b)
{
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

/* Most are small, which the overlap filter takes a short cut for. */
TEST(a_random_write_starts_at_once_exactly_if_it_overlaps_none)
{
    struct tracked writes[24] = {0};
    unsigned seed = 1, waited = 0;

    volume.size_bytes = (uint64_t)4 * SIZE;
    for (int turn = 0; turn < 100000; turn++) {
        struct tracked *write = &writes[rand_r(&seed) % ARRAY_COUNT(writes)];
        if (write->status == PENDING) {
            if (write->started)
                write->io.request.done(&write->io.request, 0);
            continue;
        }
        uint32_t bytes = 512 * (1 + rand_r(&seed) % (turn % 50 ? 32 : 256));
        submit(write, STORE_WRITE, (uint64_t)512 * (rand_r(&seed) % 7000), bytes);
        bool has_to_wait = false;
        for (struct tracked *other = writes; other < writes + ARRAY_COUNT(writes); other++)
            has_to_wait |= other != write && other->status == PENDING &&
                           overlap(&other->io.request, &write->io.request);
        assert_int_equal(write->started, !has_to_wait);
        waited += has_to_wait;
    }
    assert_true(waited > 1000);
}

TEST(maps_take_turns_only_with_each_other)
{
    static struct tracked first, second, write;

    submit(&first, STORE_MAP, 0, 4096);
    submit(&second, STORE_MAP, 8192, 4096);
    submit(&write, STORE_WRITE, 0, 4096);
    assert_true(write.started && !second.started);
    complete(&first, 0);
    assert_int_equal(complete(&second, 0), 0);
}

TEST(zeroings_take_turns_wherever_they_are)
{
    static struct tracked first, second, write;

    submit(&first, STORE_ZERO, 0, 4096);
    submit(&second, STORE_ZERO, 8192, 4096);
    submit(&write, STORE_WRITE, 4096, 4096);
    assert_true(write.started && !second.started);
    complete(&first, 0);
    assert_int_equal(complete(&second, 0), 0);
}

TEST(a_flush_stands_only_for_those_that_came_before_it_began)
{
    static struct tracked first, second, third, late;

    submit(&first, STORE_FLUSH, 0, 0);
    submit(&second, STORE_FLUSH, 0, 0);
    submit(&third, STORE_FLUSH, 0, 0);
    assert_false(second.started);
    assert_int_equal(complete(&first, 0), 0);
    assert_true(second.status == PENDING && third.status == PENDING);
    submit(&late, STORE_FLUSH, 0, 0);
    assert_int_equal(complete(&second, 0), 0);
    assert_true(third.status == 0 && !third.started && late.status == PENDING);
    assert_int_equal(complete(&late, 0), 0);
}

TEST(a_fence_waits_for_the_store_and_fails_the_rest)
{
    static struct tracked running, waiting;

    submit(&running, STORE_WRITE, 0, 512);
    submit(&waiting, STORE_WRITE, 0, 512);
    attachment_fence(&attachment);
    assert_false(latch_wait(&attachment.drained, 0));
    complete(&running, 0);
    throttle_run(&port);
    assert_true(!waiting.started && waiting.status == -EREMOTEIO);
    assert_true(latch_wait(&attachment.drained, 0));
}

/* After one write of 1 MiB, the next has to wait for minutes. */
static void exhaust_limit(void)
{
    static struct tracked large;

    qos_volume_configure(&volume.qos, &(struct qos){.meters[QOS_WRITE][QOS_BYTES].limit = 4096},
                         port.now_ns);
    submit(&large, STORE_WRITE, 0, SIZE);
    complete(&large, 0);
}

TEST(a_fence_does_not_wait_for_the_throttle)
{
    static struct tracked throttled;

    exhaust_limit();
    submit(&throttled, STORE_WRITE, 0, 512);
    throttle_run(&port);
    assert_int_equal(throttled.status, PENDING);
    attachment_fence(&attachment);
    throttle_run(&port);
    assert_true(!throttled.started && throttled.status == -EREMOTEIO);
    assert_true(latch_wait(&attachment.drained, 0));
}

TEST(a_throttled_write_keeps_its_place_until_it_is_abandoned)
{
    static struct tracked old, newer;

    exhaust_limit();
    submit(&old, STORE_WRITE, 0, 512);
    qos_volume_configure(&volume.qos, &(struct qos){0}, port.now_ns);
    submit(&newer, STORE_WRITE, 0, 512);
    assert_false(newer.started);
    attachment_abandon(&old.io);
    throttle_run(&port);
    assert_true(!old.started && old.status == -EREMOTEIO);
    assert_int_equal(complete(&newer, 0), 0);
}

/* Fills the tenant's window with `large`, beside a neighbour that has just had IO. */
static void share_pool(struct tracked *large, enum store_op op)
{
    static struct qos_tenant neighbour;
    static struct qos_volume theirs;

    qos_tenant_init(&neighbour);
    assert_int_equal(qos_volume_add(&theirs, throttle.pools, &neighbour, port.now_ns), 0);
    window_review(throttle.pools, theirs.share, port.now_ns);
    volume.size_bytes = LARGE_BYTES;
    submit(large, op, 0, LARGE_BYTES);
    qos_volume_remove(&theirs, port.now_ns);
    throttle.pools->window.review_ns = volume.qos.share->window.check_in_ns = INT64_MAX - 1;
    assert_int_equal(large->io.request.bytes, MIB);
}

TEST(slices_cover_a_request_and_later_writes_wait_for_all_of_them)
{
    static struct tracked large, first, last;

    share_pool(&large, STORE_WRITE);
    for (uint64_t offset = 0; large.status == PENDING; throttle_run(&port)) {
        if (offset == MIB) {
            submit(&first, STORE_WRITE, 0, 512);
            submit(&last, STORE_WRITE, LARGE_BYTES - 512, 512);
        }
        assert_int_equal(large.io.request.offset, offset);
        assert_int_equal((uintptr_t)large.io.request.data, offset);
        assert_false(first.started || last.started);
        offset += large.io.request.bytes;
        assert_int_equal(complete(&large, 0), offset == LARGE_BYTES ? 0 : PENDING);
    }
    assert_true(!large.io.request.offset && !large.io.request.data);
    assert_int_equal(large.io.request.bytes, LARGE_BYTES);
    assert_int_equal(complete(&first, 0) ?: complete(&last, 0), 0);
    assert_int_equal(attachment.stats.totals[QOS_WRITE].counts.operations, 3);
}

TEST(a_slice_that_fails_ends_its_request)
{
    static struct tracked large;

    share_pool(&large, STORE_READ);
    complete(&large, 0);
    assert_int_equal(complete(&large, -EIO), -EREMOTEIO);
    assert_int_equal(large.io.request.bytes, LARGE_BYTES);
}

TEST(a_fence_drops_the_next_slice_and_what_waits_for_the_window)
{
    static struct tracked large, waiting;

    share_pool(&large, STORE_WRITE);
    submit(&waiting, STORE_READ, 0, 512);
    attachment_fence(&attachment);
    throttle_run(&port);
    assert_true(!waiting.started && waiting.status == -EREMOTEIO);
    assert_int_equal(complete(&large, 0), -EREMOTEIO);
    assert_true(latch_wait(&attachment.drained, 0));
    assert_true(!port.uncounted && !volume.qos.share->window.flight);
}

TEST(a_flush_that_stands_for_others_runs_even_if_it_is_abandoned)
{
    static struct tracked large, running, abandoned, wanted;

    share_pool(&large, STORE_READ);
    submit(&running, STORE_FLUSH, 0, 0);
    submit(&abandoned, STORE_FLUSH, 0, 0);
    submit(&wanted, STORE_FLUSH, 0, 0);
    assert_false(running.started);
    attachment_abandon(&running.io);
    attachment_abandon(&abandoned.io);
    throttle_run(&port);
    complete(&running, 0);
    throttle_run(&port);
    assert_int_equal(wanted.status, PENDING);
    complete(&abandoned, 0);
    assert_int_equal(wanted.status, 0);
}

TEST(store_failures_are_never_eio)
{
    static struct tracked io;

    submit(&io, STORE_READ, 0, 512);
    assert_int_equal(complete(&io, -EIO), -EREMOTEIO);
    submit(&io, STORE_WRITE, 0, 512);
    assert_int_equal(complete(&io, -EDQUOT), -ENOSPC);
    assert_int_equal(submit(&io, STORE_WRITE, 0, 512), PENDING);
}

static void run_ring(struct ring *ring)
{
    ring_submit(ring, RING_FOREVER);
    ring_reap(ring);
}

TEST(a_failed_flush_fails_the_volume_and_is_answered_once_that_is_stored)
{
    static struct tracked failing, concurrent, later;
    struct mailbox alarm;
    struct ring ring;

    assert_int_equal(ring_init(&ring) ?: mailbox_init(&alarm), 0);
    port.ring = &ring;
    volume.alarm = &alarm;
    submit(&failing, STORE_FLUSH, 0, 0);
    submit(&concurrent, STORE_WRITE, 0, 512);
    failing.io.request.sync_failed = true;
    complete(&failing, -ENOSPC);
    complete(&concurrent, 0);
    run_ring(&ring);
    assert_true(volume.lost_writes && failing.status == PENDING && concurrent.status == PENDING);

    volume.failed = true;
    while (failing.status == PENDING || concurrent.status == PENDING)
        run_ring(&ring);
    assert_true(failing.status == -EREMOTEIO && concurrent.status == -EREMOTEIO);
    assert_int_equal(submit(&later, STORE_READ, 0, 512), -EREMOTEIO);
    mailbox_destroy(&alarm);
    ring_destroy(&ring);
}

/* EIO is the one error that dm-multipath waits out. */
TEST(a_volume_whose_pool_is_missing_answers_eio)
{
    static struct tracked io;

    volume.store = NULL;
    assert_int_equal(submit(&io, STORE_READ, 0, 512), -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(ranges_are_checked_without_overflow, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_reader_changes_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(writes_are_durable_unless_the_client_flushes, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(overlapping_changes_run_in_the_order_of_arrival, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_random_write_starts_at_once_exactly_if_it_overlaps_none,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(maps_take_turns_only_with_each_other, set_up, tear_down),
        cmocka_unit_test_setup_teardown(zeroings_take_turns_wherever_they_are, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_flush_stands_only_for_those_that_came_before_it_began,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_fence_waits_for_the_store_and_fails_the_rest, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_fence_does_not_wait_for_the_throttle, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_throttled_write_keeps_its_place_until_it_is_abandoned,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            slices_cover_a_request_and_later_writes_wait_for_all_of_them, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_slice_that_fails_ends_its_request, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_fence_drops_the_next_slice_and_what_waits_for_the_window,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_flush_that_stands_for_others_runs_even_if_it_is_abandoned,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(store_failures_are_never_eio, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_failed_flush_fails_the_volume_and_is_answered_once_that_is_stored, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_volume_whose_pool_is_missing_answers_eio, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
