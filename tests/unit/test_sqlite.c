#include <errno.h>
#include <string.h>

#include "common/file.h"
#include "common/sql/sqlite.h"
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

#define IN_NEW_DATABASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_DATABASE(commits_are_durable_and_references_are_checked),
        IN_NEW_DATABASE(each_migration_runs_once),
        IN_NEW_DATABASE(a_failed_upgrade_leaves_the_old_version),
        IN_NEW_DATABASE(parameters_bind_by_number_and_not_by_position),
        IN_NEW_DATABASE(a_failure_rolls_the_transaction_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
