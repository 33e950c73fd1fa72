/* Room that a SQLite database holds on its disk, so that it can go on for a while when that is
 * full.
 *
 * The room is allocated beyond the ends of the database and of its log, where no other program can
 * take it. A spare file holds some more, which opening the database needs. While the database is
 * closed, the spare file holds all of it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct sqlite_reserve {
    char path[PATH_MAX];
    /* Closing a descriptor would drop SQLite's locks on its file, so these stay open. */
    int database_fd, log_fd, index_fd;
};

/* Frees the spare file of a database that is closed. */
void sqlite_reserve_drop(const char *path);

/* Before the database is opened. */
void sqlite_reserve_init(struct sqlite_reserve *reserve, const char *path);

/* Takes what is lacking, as far as it can. Returns whether it has all, and the disk has room too.
 */
bool sqlite_reserve_fill(struct sqlite_reserve *reserve);

/* After the database has been closed. */
void sqlite_reserve_done(struct sqlite_reserve *reserve);
