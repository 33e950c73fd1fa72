/* What the daemons' main threads have in common: settings, signals, and reports to systemd. */
#pragma once

#include "common/config/settings.h"
#include "common/daemon/watchdog.h"

/* Reads the settings into `options`, blocks SIGHUP, SIGINT and SIGTERM for all threads to come, and
 * calls `run`. Returns the exit status. */
int daemon_main(const struct program *program, struct configuration *options, int argc, char **argv,
                int (*run)(void *options, struct error *error));

/* For a daemon that the IO of block devices depends on. It keeps the daemon's allocations from
 * waiting for that IO. Call it before any thread starts, so that all threads inherit the
 * setting. */
void daemon_prepare_for_io(void);

enum {
    DAEMON_STATUS_SIZE = 256
};

struct daemon_loop {
    struct configuration *config;
    uint64_t tick_ms;
    /* Does the periodic work, and writes a line of status for `systemctl status`. */
    void (*tick)(void *context, char status[DAEMON_STATUS_SIZE]);
    void *context;
    const struct thread_probe *probes; /* for the threads other than the main one */
    size_t probe_count;
};

/* Tells systemd that the daemon is ready, calls `tick` every `tick_ms`, and reloads on SIGHUP.
 * Returns on SIGINT or SIGTERM. */
int daemon_loop(const struct daemon_loop *loop, struct error *error);
