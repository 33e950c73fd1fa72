/* A daemon that runs as a child of this process, and is killed if this process dies. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

enum {
    DAEMON_STOP_SECONDS = 30
};

struct daemon {
    const char *name;
    pid_t pid;  /* 0 unless it is running */
    int status; /* as waitpid() gave it, once it has ended */
};

/* Call this first, before there are threads. From then on SIGINT and SIGTERM are held back for
 * daemon_pause(). */
void daemon_hold_signals(void);

/* Waits until a child ends, the time is up, or SIGINT or SIGTERM comes; true for the last. */
bool daemon_pause(unsigned ms);

/* Runs the program of the daemon's name from beside our own executable, or else from PATH.
 * `arguments` begins with that name and ends with NULL. */
int daemon_start(struct daemon *daemon, const char *const *arguments, struct error *error);

/* True once, when the daemon is found to have ended. */
bool daemon_reap(struct daemon *daemon);

/* Asks a running daemon to stop, and kills it if it takes too long. Fails unless it ends well. */
int daemon_stop(struct daemon *daemon, struct error *error);

/* Says how it ended, and returns -ECHILD. */
int daemon_explain_end(const struct daemon *daemon, struct error *error);
