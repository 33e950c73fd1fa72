/* The file store on a real ring, with results altered on their way out of the kernel. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "blockd/store/file/store.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

enum {
    BYTES = 4096,
    PENDING = 1,
};

static struct ring ring;
static struct store *store;
static struct store_io io;
static int fd, status;
static alignas(BYTES) char data[BYTES];

static int set_up(UNUSED void **state)
{
    fd = memfd_create("volume", 0);
    for (size_t i = 0; i < BYTES; i++)
        data[i] = i % 251;
    return ftruncate(fd, BYTES) || ring_init(&ring) ||
           file_store_new(fd, &(struct file_store_config){.direct = true}, &store);
}

static int tear_down(UNUSED void **state)
{
    store->close(store);
    ring_destroy(&ring);
    return 0;
}

static void note_status(UNUSED struct store_io *done, int result)
{
    status = result;
}

/* Runs the IO, whose first `count` steps seem to have had the result `forged`. */
static int run(struct store_io request, unsigned count, int forged)
{
    struct io_uring_cqe *result;

    io = request;
    io.done = note_status;
    status = PENDING;
    store->submit(store, &ring, &io);
    for (unsigned step = 0; status == PENDING; step++) {
        ring_submit(&ring, RING_FOREVER);
        assert_int_equal(io_uring_wait_cqe(&ring.uring, &result), 0);
        if (step < count) {
            result->res = forged;
            assert_int_equal(
                fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, MAX(forged, 0), BYTES),
                0);
        }
        ring_reap(&ring);
    }
    return status;
}

static const struct store_io durable_write = {
    .op = STORE_WRITE, .bytes = BYTES, .data = data, .durable = true};

static void assert_written(void)
{
    char stored[BYTES];

    assert_int_equal(pread(fd, stored, BYTES, 0), BYTES);
    assert_memory_equal(stored, data, BYTES);
}

TEST(io_that_the_kernel_would_not_wait_for_is_tried_again)
{
    assert_int_equal(run(durable_write, 3, -EAGAIN), 0);
    assert_written();
    assert_int_equal(run(durable_write, 1, -EINTR), 0);
    assert_written();
    assert_int_equal(run(durable_write, 1000, -EAGAIN), -EAGAIN);
}

TEST(a_short_write_goes_on_where_it_stopped)
{
    assert_int_equal(run(durable_write, 1, 512), 0);
    assert_written();
}

TEST(a_file_that_is_cut_short_takes_no_write_that_would_hide_it)
{
    struct store_io last_block = {
        .op = STORE_WRITE, .offset = BYTES - 512, .bytes = 512, .data = data};

    assert_int_equal(run(durable_write, 0, 0), 0);
    assert_int_equal(ftruncate(fd, 512), 0);
    assert_int_equal(run(last_block, 0, 0), STORE_DAMAGED);
    assert_true(io.sync_failed);
    assert_int_equal(lseek(fd, 0, SEEK_END), 512);
    assert_int_equal(run((struct store_io){STORE_READ, 512, .data = data}, 0, 0), STORE_DAMAGED);
}

/* Linux reports a bad sector with the number of STORE_DAMAGED. */
TEST(a_failed_read_is_no_lost_write)
{
    assert_int_equal(run((struct store_io){STORE_READ, 512, .data = data}, 1, -ENODATA), -EIO);
    assert_false(io.sync_failed);
}

static void note_own_status(struct store_io *done, int result)
{
    done->extent_count = 1;
    done->status = result;
}

/* Only the first sync gets the error from Linux, although the writes of all may be lost. */
TEST(no_sync_succeeds_beside_or_after_one_that_has_failed)
{
    struct store_io others[3];
    struct io_uring_cqe *result;

    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        others[i] = (struct store_io){STORE_FLUSH, .done = note_own_status};
        store->submit(store, &ring, &others[i]);
    }
    ring_submit(&ring, RING_FOREVER);
    assert_int_equal(io_uring_wait_cqe(&ring.uring, &result), 0);
    result->res = -EIO;
    ring_reap(&ring);
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        while (!others[i].extent_count)
            ring_submit(&ring, ring_reap(&ring) ? 0 : monotonic_ns() + NS_PER_MS);
        assert_true(others[i].status == -EIO && others[i].sync_failed);
    }
    assert_int_equal(run((struct store_io){.op = STORE_FLUSH}, 0, 0), -EIO);
}

TEST(only_failures_that_may_have_lost_earlier_writes_say_so)
{
    assert_int_equal(run(durable_write, 1, -ENOSPC), -ENOSPC);
    assert_false(io.sync_failed);
    assert_int_equal(run(durable_write, 1, -EIO), -EIO);
    assert_true(io.sync_failed);
    assert_int_equal(run((struct store_io){.op = STORE_FLUSH}, 1, -ENOSPC), -ENOSPC);
    assert_true(io.sync_failed);
}

static unsigned finished;

static void count_success(UNUSED struct store_io *done, int result)
{
    assert_int_equal(result, 0);
    finished++;
}

TEST(more_io_than_the_ring_holds_waits_its_turn)
{
    static struct store_io many[10000];

    for (size_t i = 0; i < ARRAY_COUNT(many); i++) {
        many[i] =
            (struct store_io){.op = STORE_READ, .bytes = 512, .data = data, .done = count_success};
        store->submit(store, &ring, &many[i]);
    }
    while (finished < ARRAY_COUNT(many))
        ring_submit(&ring, ring_reap(&ring) ? 0 : RING_FOREVER);
    assert_true(list_is_empty(&ring.waiting));
}

/* A hole or the page cache would answer at once even if the disk had stopped. */
TEST(only_the_disk_or_the_prober_shows_that_the_disk_answers)
{
    const struct store_io read = {STORE_READ, BYTES, .data = data};
    struct file_store_config *config = &file_store_of(store)->config;
    struct device_queue *queue = config->queue = device_queue_get("", 128);
    const device_stamp long_ago = queue->answered;

    config->block_bytes = BYTES;
    assert_int_equal(file_prober_new(-1, queue, &config->prober), 0);
    assert_int_equal(run(read, 0, 0), 0);
    assert_int_equal(pwrite(fd, "data", 4, 0), 4);
    config->direct = false;
    assert_int_equal(run(read, 0, 0), 0);
    assert_int_equal(queue->answered, long_ago);
    config->direct = true;
    assert_int_equal(run(read, 0, 0), 0);
    assert_int_not_equal(queue->answered, long_ago);
    file_prober_free(config->prober);

    queue->answered = long_ago;
    config->direct = false;
    assert_int_equal(file_prober_new(fd, queue, &config->prober), 0);
    for (uint64_t end_ms = monotonic_ms() + 60000; queue->answered == long_ago;)
        assert_true(run(read, 0, 0) == 0 && monotonic_ms() < end_ms);
    assert_int_equal(queue->requests, 0);
    file_prober_free(config->prober);
    device_queue_put(queue);
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(io_that_the_kernel_would_not_wait_for_is_tried_again),
        STORE_TEST(a_short_write_goes_on_where_it_stopped),
        STORE_TEST(a_file_that_is_cut_short_takes_no_write_that_would_hide_it),
        STORE_TEST(a_failed_read_is_no_lost_write),
        STORE_TEST(no_sync_succeeds_beside_or_after_one_that_has_failed),
        STORE_TEST(only_failures_that_may_have_lost_earlier_writes_say_so),
        STORE_TEST(more_io_than_the_ring_holds_waits_its_turn),
        STORE_TEST(only_the_disk_or_the_prober_shows_that_the_disk_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
