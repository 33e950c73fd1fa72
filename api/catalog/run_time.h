/* The run time: for how long berth-api has been running on this catalog, by the monotonic clock.
 *
 * The wall clock can be wrong by any amount, so what cannot be undone goes by the run time:
 * purging, pruning the audit trail, and billing. It is never more than the time that has really
 * passed.
 *
 * Only the wall clock can tell for how long no instance ran. That downtime is billed at once if it
 * is short, and otherwise once the clock has run on steadily for an hour. Nothing is deleted for
 * it. */
#pragma once

#include "api/catalog/catalog.h"

enum {
    /* An instance that has just started can be so far behind another. */
    RUN_TIME_LAG_SECONDS = 120
};

int64_t run_time_us(void);

/* Whether the wall clock has jumped since the catalog last stored its offset. The next start would
 * take such a jump for downtime. */
bool run_time_clock_has_jumped(void);

/* The rest runs inside a transaction, and uses the clock's columns of the table `catalog`. */

int run_time_start(struct catalog *catalog);
int run_time_stop(struct sql_db *db);

/* Catches up with the other instances, and stores the run time, so that no crash can take it back.
 */
int run_time_save(struct sql_db *db);

/* Call it often. It writes about once a minute, and when the leader's clock has jumped. */
int run_time_keep(struct sql_db *db, bool is_leader);

/* How far the wall clock is ahead of where the run time expects it. */
int run_time_read_skew(struct sql_db *db, int64_t *skew_us);
