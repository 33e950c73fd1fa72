/* The verifier and the loads of `berthctl bench`, on a file in memory. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/bench/load.h"
#include "common/file.h"
#include "common/units.h"
#include "host/drivers/paths.h"
#include "tests/unit/unit.h"

#define BYTES (5 * MIB)
#define BLOCK CONTENTS_BLOCK_BYTES
#define LAST_BLOCK (BYTES - BLOCK)

static const struct load write_all = {.writes = true, .depth = 16}, read_all = {.depth = 16};

static struct contents contents;
static atomic_bool is_interrupted;
static struct load_target target = {-1, BYTES, &contents, &is_interrupted};
static struct load_figures figures;
static struct error error;

static int run(const struct load *load, unsigned seconds)
{
    return load_run(load, &target, seconds, &figures, &error);
}

static int make_filled_target(UNUSED void **state)
{
    is_interrupted = false;
    target.fd = memfd_create("volume", MFD_CLOEXEC);
    return contents_init(&contents, BYTES) ?: run(&write_all, 0);
}

static int remove_target(UNUSED void **state)
{
    close_fd(&target.fd);
    contents_done(&contents);
    return 0;
}

static void get_block(char block[BLOCK], uint64_t offset)
{
    assert_int_equal(pread(target.fd, block, BLOCK, offset), BLOCK);
}

static void expect_verdict_on_last_block(const char block[BLOCK], const char *verdict)
{
    assert_int_equal(pwrite(target.fd, block, BLOCK, LAST_BLOCK), BLOCK);
    assert_int_equal(run(&read_all, 0), -EILSEQ);
    assert_non_null(strstr(error.text, "at byte 5238784"));
    assert_non_null(strstr(error.text, verdict));
}

TEST(one_pass_covers_the_target_exactly)
{
    assert_int_equal(figures.bytes, BYTES);
    assert_int_equal(lseek(target.fd, 0, SEEK_END), BYTES);
    assert_int_equal(run(&read_all, 0), 0);
    assert_int_equal(figures.bytes, BYTES);
}

TEST(a_timed_load_stays_within_the_target_and_its_writes_are_expected)
{
    const struct load random = {.writes = true, .is_random = true, .io_bytes = BLOCK, .depth = 128};

    assert_int_equal(run(&random, 1), 0);
    assert_true(figures.elapsed_ns >= UINT64_C(1000000000) && figures.operations > 0);
    assert_int_equal(figures.bytes, figures.operations * BLOCK);
    assert_int_equal(lseek(target.fd, 0, SEEK_END), BYTES);
    assert_int_equal(run(&read_all, 0), 0);
}

TEST(a_flipped_bit_is_caught_in_any_byte)
{
    uint64_t words[BLOCK / sizeof(uint64_t)];
    char *block = (char *)words;

    get_block(block, LAST_BLOCK);
    for (size_t i = 0; i < BLOCK; i++) {
        block[i] ^= 1 << i % 8;
        assert_int_equal(contents_check(&contents, block, LAST_BLOCK, BLOCK, &error), -EILSEQ);
        block[i] ^= 1 << i % 8;
    }
    assert_int_equal(contents_check(&contents, block, LAST_BLOCK, BLOCK, &error), 0);
    block[BLOCK - 1] ^= 1;
    expect_verdict_on_last_block(block, "damaged data");
}

TEST(lost_misplaced_and_stale_writes_are_told_apart)
{
    char block[BLOCK] = {0}, stale[BLOCK];

    get_block(stale, LAST_BLOCK);
    assert_int_equal(run(&write_all, 0), 0);
    expect_verdict_on_last_block(stale, "an older write");
    expect_verdict_on_last_block(block, "only zeros");
    get_block(block, 0);
    expect_verdict_on_last_block(block, "another block");
}

TEST(a_short_or_failed_request_fails_the_load)
{
    assert_int_equal(ftruncate(target.fd, LAST_BLOCK), 0);
    assert_int_equal(run(&read_all, 0), -EIO);
    assert_non_null(strstr(error.text, "cut short"));

    AUTO(close_fd) int writable = target.fd;
    target.fd = reopen_file(writable, O_RDONLY);
    assert_int_equal(run(&write_all, 0), -EIO);
    assert_non_null(strstr(error.text, "Bad file descriptor"));
}

TEST(an_interruption_ends_a_long_load)
{
    is_interrupted = true;
    assert_int_equal(run(&read_all, 300), -EINTR);
}

TEST(an_rnbd_line_is_cut_down_to_the_chosen_paths)
{
    json_auto_t *details = json_pack(
        "{ss}", "map_device",
        "sessname=s dest_port=1 path=ip:192.0.2.1 dest_port=2 path=gid:fe80::2 device_path=d");
    struct attachment attachment = {.details = details};
    struct offered_path paths[PATHS_MAX];

    assert_int_equal(rnbd_driver.paths->list(&attachment, paths), 2);
    assert_string_equal(paths[0].address, "ip:192.0.2.1 port 1");
    assert_int_equal(rnbd_driver.paths->choose(&attachment, 1 << 1), 0);
    assert_string_equal(json_text(details, "map_device"),
                        "sessname=s dest_port=1 dest_port=2 path=gid:fe80::2 device_path=d");
}

TEST(an_nbd_path_is_named_without_its_export)
{
    json_auto_t *details = json_pack("{s[sss]}", "uris", "nbds://user@192.0.2.1:1/secret",
                                     "nbd://[::1]:2/secret", "nbd+unix:///secret?socket=/s");
    struct offered_path paths[PATHS_MAX];

    assert_int_equal(nbd_driver.paths->list(&(struct attachment){.details = details}, paths), 1);
    assert_string_equal(paths->address, "[::1]:2 or a Unix socket");
}

#define ON_TARGET(test) cmocka_unit_test_setup_teardown(test, make_filled_target, remove_target)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_TARGET(one_pass_covers_the_target_exactly),
        ON_TARGET(a_timed_load_stays_within_the_target_and_its_writes_are_expected),
        ON_TARGET(a_flipped_bit_is_caught_in_any_byte),
        ON_TARGET(lost_misplaced_and_stale_writes_are_told_apart),
        ON_TARGET(a_short_or_failed_request_fails_the_load),
        ON_TARGET(an_interruption_ends_a_long_load),
        cmocka_unit_test(an_rnbd_line_is_cut_down_to_the_chosen_paths),
        cmocka_unit_test(an_nbd_path_is_named_without_its_export),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
