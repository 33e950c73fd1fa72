#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/sql/sqlite.h"
#include "common/sql/sqlite_reserve.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static const char *const migrations[] = {
    "CREATE TABLE fruit (name TEXT PRIMARY KEY, count BIGINT)",
    "INSERT INTO fruit VALUES ('apple', 1)",
    "INSERT INTO missing VALUES (1)",
};

static char folder[PATH_MAX], path[PATH_MAX];
static struct sql_db *db;
static struct error error;

static int reopen(size_t version)
{
    const struct sql_schema schema = {"a fruit bowl", 7, migrations, version};

    sql_close(&db);
    return sqlite_open(path, &schema, &db, &error);
}

static int set_up(UNUSED void **state)
{
    path_join(folder, "/tmp", "berth-XXXXXX");
    return !mkdtemp(folder) || path_join(path, folder, "test.db") < 0 ? -1 : reopen(1);
}

static int tear_down(UNUSED void **state)
{
    sql_close(&db);
    return unlink(path) < 0 ? -1 : rmdir(folder);
}

static uint64_t number(const char *sql)
{
    uint64_t value = 0;

    assert_int_equal(sql_get_count(db, &value, sql), 0);
    return value;
}

TEST(commits_are_durable_and_references_are_checked)
{
    assert_int_equal(number("PRAGMA synchronous"), 2);
    assert_int_equal(number("PRAGMA foreign_keys"), 1);
    assert_int_equal(number("SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
}

TEST(each_migration_runs_once)
{
    assert_int_equal(reopen(2), 0);
    assert_int_equal(reopen(2), 0);
    assert_int_equal(number("SELECT count(*) FROM fruit"), 1);
    assert_int_equal(reopen(1), -EPROTO);
}

TEST(a_failed_upgrade_leaves_the_old_version)
{
    assert_int_equal(reopen(3), -EIO);
    assert_non_null(strstr(error.text, "as a fruit bowl: no such table"));
    assert_int_equal(reopen(1), 0);
    assert_int_equal(number("SELECT count(*) FROM fruit"), 0);
}

TEST(parameters_bind_by_number_and_not_by_position)
{
    uint64_t count = 0;

    assert_int_equal(sql_run(db, "INSERT INTO fruit VALUES ($2, $1)", SQL_INT(INT64_MAX),
                             SQL_TEXT("it's a pear")),
                     0);
    assert_int_equal(sql_get_count(db, &count, "SELECT count FROM fruit WHERE name = $2",
                                   SQL_TEXT(NULL), SQL_TEXT("it's a pear")),
                     0);
    assert_int_equal(count, INT64_MAX);
}

TEST(a_failure_rolls_the_transaction_back)
{
    const char *insert = "INSERT INTO fruit VALUES ('plum', 1)";

    assert_int_equal(sql_begin(db), 0);
    assert_int_equal(sql_run(db, insert), 0);
    assert_int_equal(sql_end(db, sql_run(db, insert)), -EEXIST);
    assert_int_equal(number("SELECT count(*) FROM fruit"), 0);
}

static atomic_bool has_written_all;

/* At every moment, at least one of its two connections is in a transaction, and each
 * transaction lasts for several commits. */
static void *read_without_a_gap(UNUSED void *argument)
{
    AUTO(sql_close) struct sql_db *first = NULL, *second = NULL;
    const char *slow_query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
                             " WHERE i < 20000) SELECT count(*) FROM n";
    struct error unused;
    uint64_t count;
    int r = sqlite_open_as_is(path, SQLITE_OPEN_READONLY, &first, &unused);

    r = r ?: sqlite_open_as_is(path, SQLITE_OPEN_READONLY, &second, &unused);
    r = r ?: sql_begin(first);
    for (bool is_odd = false; r == 0 && !has_written_all; is_odd = !is_odd) {
        struct sql_db *next = is_odd ? first : second;

        r = sql_begin(next) ?: sql_get_count(next, &count, "SELECT count(*) FROM fruit");
        r = sql_end(is_odd ? second : first, r) ?: sql_get_count(next, &count, slow_query);
    }
    return r < 0 ? &has_written_all : NULL;
}

TEST(overlapping_readers_do_not_let_the_log_grow_without_end)
{
    const struct sql_schema schema = {"a fruit bowl", 7, migrations, 2};
    struct stat log;
    pthread_t reader;
    void *failure;

    sql_close(&db);
    assert_int_equal(sqlite_open_with_reserve(path, &schema, &db, &error), 0);
    assert_int_equal(sql_run(db, "PRAGMA synchronous = OFF"), 0);
    assert_int_equal(pthread_create(&reader, NULL, read_without_a_gap, NULL), 0);
    /* 200 MiB in all. */
    for (int i = 0; i < 800; i++)
        assert_int_equal(sql_run(db, "UPDATE fruit SET count = randomblob(256 * 1024)"), 0);
    has_written_all = true;
    pthread_join(reader, &failure);
    assert_null(failure);
    assert_int_equal(stat(path_with_suffix(path, "-wal").text, &log), 0);
    assert_in_range(log.st_size, 1, 50 * MIB);
    sql_close(&db);
    sqlite_reserve_drop(path);
}

#define IN_NEW_DATABASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_DATABASE(commits_are_durable_and_references_are_checked),
        IN_NEW_DATABASE(each_migration_runs_once),
        IN_NEW_DATABASE(a_failed_upgrade_leaves_the_old_version),
        IN_NEW_DATABASE(parameters_bind_by_number_and_not_by_position),
        IN_NEW_DATABASE(a_failure_rolls_the_transaction_back),
        IN_NEW_DATABASE(overlapping_readers_do_not_let_the_log_grow_without_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
