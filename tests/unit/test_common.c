#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/id.h"
#include "common/log.h"
#include "common/net/endpoint.h"
#include "common/units.h"
#include "tests/unit/unit.h"

TEST(sizes_parse_in_powers_of_1024)
{
    const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},         {"512B", 512},       {"4k", 4096},
                 {"3Mi", 3 * MIB}, {"10GiB", 10 * GIB}, {"2 TiB", 2 * TIB}};

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        uint64_t bytes = 1;
        assert_int_equal(parse_size(cases[i].text, &bytes), 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(unclear_and_huge_sizes_are_refused)
{
    const char *unclear[] = {"", "GiB", "-1", "1.5G", "10GB", "1X", " 1", "1GiBs"};
    uint64_t bytes;

    for (size_t i = 0; i < ARRAY_COUNT(unclear); i++)
        assert_int_equal(parse_size(unclear[i], &bytes), -EINVAL);
    assert_int_equal(parse_size("8192PiB", &bytes), -ERANGE);
    assert_int_equal(parse_size("99999999999999999999", &bytes), -ERANGE);
}

TEST(sizes_format_for_people)
{
    char text[SIZE_TEXT_SIZE];

    assert_string_equal(format_size(text, 512), "512 B");
    assert_string_equal(format_size(text, 10 * GIB), "10 GiB");
    assert_string_equal(format_size(text, 1536 * GIB), "1.5 TiB");
}

TEST(endpoints_round_trip)
{
    const char *cases[][2] = {{"192.0.2.1", "192.0.2.1:7"},
                              {"192.0.2.1:80", "192.0.2.1:80"},
                              {"2001:db8::1", "[2001:db8::1]:7"},
                              {"[2001:db8::1]", "[2001:db8::1]:7"},
                              {"[::1]:65535", "[::1]:65535"}};
    const char *bad[] = {"",     "localhost", "192.0.2.1:", "192.0.2.1:0", "[::1]:65536",
                         "[::1", "[::1]x"};
    char text[ENDPOINT_TEXT_SIZE];
    union endpoint endpoint;

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        assert_int_equal(endpoint_parse(cases[i][0], 7, &endpoint), 0);
        assert_string_equal(endpoint_format(text, &endpoint), cases[i][1]);
    }
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        assert_int_equal(endpoint_parse(bad[i], 7, &endpoint), -EINVAL);
}

TEST(ids_carry_their_kind)
{
    char id[ID_SIZE];

    id_generate(id, "vol");
    assert_true(id_is_valid(id, "vol"));
    assert_true(id_is_valid(id, NULL));
    assert_false(id_is_valid(id, "att"));
    assert_false(id_is_valid("vol_../../../../../etc/passwd", NULL));
    assert_false(id_is_valid("vol", NULL));
}

TEST(private_files_are_replaced_whole)
{
    char directory[] = "/tmp/berth-unit-XXXXXX", path[PATH_MAX], text[8];
    struct stat status;

    assert_non_null(mkdtemp(directory));
    assert_int_equal(path_join(path, directory, "file"), 0);
    assert_int_equal(write_private_file(path, "12345678", 8), 0);
    assert_int_equal(read_small_file(path, text, sizeof(text)), -EFBIG);
    assert_int_equal(write_private_file(path, "1234567", 7), 0);
    assert_int_equal(read_small_file(path, text, sizeof(text)), 7);
    assert_string_equal(text, "1234567");
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(directory), 0);
}

TEST(logged_text_cannot_forge_a_line)
{
    int capture = memfd_create("log", 0), original = dup(STDERR_FILENO);
    char line[128] = "";

    dup2(capture, STDERR_FILENO);
    log_warning("name %s", "a\nb\033[2J");
    dup2(original, STDERR_FILENO);
    assert_true(pread(capture, line, sizeof(line) - 1, 0) > 0);
    assert_string_equal(line, "test_common: warning: name a\\x0ab\\x1b[2J\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_parse_in_powers_of_1024),
        cmocka_unit_test(unclear_and_huge_sizes_are_refused),
        cmocka_unit_test(sizes_format_for_people),
        cmocka_unit_test(endpoints_round_trip),
        cmocka_unit_test(ids_carry_their_kind),
        cmocka_unit_test(private_files_are_replaced_whole),
        cmocka_unit_test(logged_text_cannot_forge_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
