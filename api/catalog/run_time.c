#include "api/catalog/run_time.h"

#include "api/catalog/metering.h"
#include "common/clock.h"
#include "common/log.h"

#define MINUTE_US (60 * US_PER_SECOND)
#define SAVE_US MINUTE_US
#define TOLERATED_SKEW_US (5 * MINUTE_US)
#define PROBATION_US (60 * MINUTE_US)
#define LONGEST_DOWNTIME_US (MINUTE_US * 60 * 24 * 31)

/* A process has one catalog. */
static _Atomic int64_t origin_us; /* the run time, less the monotonic clock */
static int64_t kept_at_us;        /* under the catalog's lock */

/* The wall clock as the catalog was last found to know it, less the monotonic clock. */
static _Atomic int64_t known_wall_us;

static int64_t monotonic_us(void)
{
    return (int64_t)(monotonic_ns() / 1000);
}

int64_t run_time_us(void)
{
    return origin_us + monotonic_us();
}

bool run_time_clock_has_jumped(void)
{
    return llabs(unix_us() - monotonic_us() - known_wall_us) > TOLERATED_SKEW_US;
}

/* No instance counts more than the time that has really passed, so the highest count is the best.
 */
static int catch_up(struct sql_db *db)
{
    uint64_t stored_us = 0;
    int r = sql_get_count(db, &stored_us, "SELECT run_us FROM catalog");
    int64_t its_origin_us = (int64_t)stored_us - monotonic_us();

    if (r == 0 && its_origin_us > origin_us)
        origin_us = its_origin_us;
    return r;
}

int run_time_save(struct sql_db *db)
{
    return catch_up(db) ?: sql_run(db, "UPDATE catalog SET run_us = $1", SQL_INT(run_time_us()));
}

int run_time_read_skew(struct sql_db *db, int64_t *skew_us)
{
    uint64_t offset_us = 0;
    int r = sql_get_count(db, &offset_us, "SELECT clock_offset_us FROM catalog");

    *skew_us = unix_us() - run_time_us() - (int64_t)offset_us;
    return r;
}

/* Two things shorten the downtime that was noted at the start. If the clock showed 5 hours, and has
 * since been put back by 4, only 1 counts. And if the clock had jumped back by an hour earlier, the
 * first hour only puts that right. */
static int read_downtime(struct sql_db *db, int64_t skew_us, int64_t *downtime_us)
{
    int64_t noted_us, jumps_us;
    int r = sql_select(db, SQL_TARGETS(INTO(noted_us), INTO(jumps_us)),
                       "SELECT downtime_us, jumps_us FROM catalog");

    if (r < 0)
        return r;
    *downtime_us = MAX(MIN(noted_us, skew_us + MIN(jumps_us, 0)), 0);
    if (*downtime_us > LONGEST_DOWNTIME_US) {
        log_warning("by the clock, berth-api was down for over 31 days; that is not billed");
        *downtime_us = 0;
    }
    return 0;
}

static int accept_clock(struct sql_db *db, int64_t skew_us)
{
    int64_t downtime_us = 0;
    int r = read_downtime(db, skew_us, &downtime_us);

    if (r == 0 && downtime_us)
        r = metering_bill_downtime(db, downtime_us);
    return r
               ?: sql_run(db,
                          "UPDATE catalog SET clock_offset_us = clock_offset_us + $1,"
                          " jumps_us = jumps_us + $1 - $2,"
                          " skew_us = NULL, skew_run_us = NULL, downtime_us = NULL",
                          SQL_INT(skew_us), SQL_INT(downtime_us));
}

static int start_probation(struct sql_db *db, int64_t skew_us)
{
    log_warning(
        "the clock is %jd s %s than expected; either it is wrong, or has been, or berth-api "
        "was down for that long",
        (intmax_t)(llabs(skew_us) / US_PER_SECOND), skew_us > 0 ? "later" : "earlier");
    return sql_run(db, "UPDATE catalog SET skew_us = $1, skew_run_us = $2", SQL_INT(skew_us),
                   SQL_INT(run_time_us()));
}

static int judge_clock(struct sql_db *db)
{
    uint64_t since_us = 0;
    int64_t skew_us;
    int r = run_time_read_skew(db, &skew_us);

    if (r < 0 || llabs(skew_us) <= TOLERATED_SKEW_US)
        return r ?: accept_clock(db, skew_us);
    /* The stored skew follows small changes, or each start would count the last one's gap again. */
    r = sql_get_count(db, &since_us,
                      "UPDATE catalog SET skew_us = $1 WHERE abs(skew_us - $1) <= $2"
                      " RETURNING skew_run_us",
                      SQL_INT(skew_us), SQL_INT(TOLERATED_SKEW_US));
    if (r < 0)
        return r == -ENOENT ? start_probation(db, skew_us) : r;
    return run_time_us() - (int64_t)since_us >= PROBATION_US ? accept_clock(db, skew_us) : 0;
}

/* Returns 1 if the catalog knows what this instance's wall clock shows. */
static int compare_clock(struct sql_db *db)
{
    int64_t wall_us = unix_us() - monotonic_us(), skew_us = 0;
    int r = run_time_read_skew(db, &skew_us)
                ?: catalog_has_row(
                       db, "SELECT 1 FROM catalog WHERE abs(coalesce(skew_us, 0) - $1) <= $2",
                       SQL_INT(skew_us), SQL_INT(TOLERATED_SKEW_US));

    if (r > 0)
        known_wall_us = wall_us;
    return r;
}

int run_time_keep(struct sql_db *db, bool is_leader)
{
    int r = catch_up(db) ?: compare_clock(db);
    bool is_urgent = r == 0 && is_leader;

    if (r < 0 || (monotonic_us() - kept_at_us < SAVE_US && !is_urgent))
        return MIN(r, 0);
    kept_at_us = monotonic_us();
    return run_time_save(db) ?: is_leader ? judge_clock(db) : 0;
}

int run_time_stop(struct sql_db *db)
{
    return run_time_save(db) ?: judge_clock(db);
}

/* A catalog that is new, or of version 1, has no run time yet. It starts at the last time that the
 * catalog has seen, and the rest counts as downtime. */
static int begin_counting(struct sql_db *db)
{
    uint64_t seen_us = 0;
    int r = catalog_has_row(db, "SELECT 1 FROM catalog WHERE clock_offset_us IS NULL");

    if (r <= 0)
        return r;
    r = sql_get_count(db, &seen_us,
                      "SELECT max(seen_us) FROM (SELECT accrued_at_us AS seen_us FROM metering"
                      " UNION ALL SELECT max(at) * 1000000 FROM audit) AS times");
    int64_t start_us = seen_us ? MIN((int64_t)seen_us, unix_us()) : unix_us();
    r = r ?: metering_leave_wall_clock(db, start_us, run_time_us());
    int64_t offset_us = start_us - run_time_us();
    return r ?: sql_run(db, "UPDATE catalog SET clock_offset_us = $1", SQL_INT(offset_us));
}

/* A skew that was seen before the stop is no part of this downtime. */
static int note_downtime(struct sql_db *db, int64_t skew_us)
{
    int r = catalog_has_row(db, "SELECT 1 FROM catalog WHERE downtime_us IS NULL");

    if (r >= 0)
        r = metering_note_downtime(db, r > 0);
    return r
               ?: sql_run(db,
                          "UPDATE catalog SET downtime_us = coalesce(downtime_us, 0) + $1 - "
                          "coalesce(skew_us, 0)",
                          SQL_INT(skew_us));
}

/* Returns 1 if the time that this instance has missed was no downtime, because another instance was
 * running. A leader proves that. Any other instance may have only just started too, so it proves it
 * only for a gap of up to RUN_TIME_LAG_SECONDS. */
static int is_counted_elsewhere(struct catalog *catalog, int64_t skew_us)
{
    int r = catalog_try_role(catalog, CATALOG_LEADER);

    if (r <= 0)
        return r ?: 1;
    r = catalog_leave_role(catalog, CATALOG_LEADER);
    if (r == 0 && skew_us < RUN_TIME_LAG_SECONDS * US_PER_SECOND)
        r = catalog_has_other_instance(catalog, 0);
    return r;
}

int run_time_start(struct catalog *catalog)
{
    struct sql_db *db = catalog->writer;
    int64_t skew_us = 0;

    kept_at_us = monotonic_us();
    origin_us = -kept_at_us;
    known_wall_us = unix_us() - kept_at_us;
    int r = catch_up(db) ?: begin_counting(db) ?: run_time_read_skew(db, &skew_us);
    r = r ?: is_counted_elsewhere(catalog, skew_us);
    return r ? MIN(r, 0) : note_downtime(db, skew_us) ?: judge_clock(db);
}
