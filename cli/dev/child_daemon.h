/* A daemon that runs as a child of this process, and is killed if this process dies. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

enum {
    CHILD_DAEMON_STOP_SECONDS = 30
};

struct child_daemon {
    const char *name;
    pid_t pid;  /* 0 unless it is running */
    int status; /* as waitpid() gave it, once it has ended */
};

/* Call this first, before there are threads. From then on SIGINT and SIGTERM are blocked, and only
 * child_daemon_pause() sees them. */
void child_daemon_hold_signals(void);

/* Waits until a child ends, the time is up, or SIGINT or SIGTERM comes. Returns true for those two
 * signals. */
bool child_daemon_pause(unsigned ms);

/* Runs the program of the daemon's name from beside our own executable, or else from PATH.
 * `arguments` begins with that name and ends with NULL. */
int child_daemon_start(struct child_daemon *daemon, const char *const *arguments,
                       struct error *error);

/* True once, when the daemon is found to have ended. */
bool child_daemon_reap(struct child_daemon *daemon);

/* Asks a running daemon to stop, and kills it if it takes too long. Fails unless it exits
 * cleanly. */
int child_daemon_stop(struct child_daemon *daemon, struct error *error);

/* Writes how the daemon ended into `error`, and returns -ECHILD. */
int child_daemon_explain_end(const struct child_daemon *daemon, struct error *error);
