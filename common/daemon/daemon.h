/* What the daemons' main threads have in common: settings, signals, and reports to systemd. */
#pragma once

#include "common/config/settings.h"
#include "common/daemon/watchdog.h"

/* Reads the settings into `options`, holds the signals for all threads to come, and calls `run`.
 * Returns the exit status. */
int daemon_main(const struct program *program, struct configuration *options, int argc, char **argv,
                int (*run)(void *options, struct error *error));

/* For a daemon that block devices wait for. Call it before any thread starts, so that all inherit
 * it. */
void daemon_prepare_for_io(void);

enum {
    DAEMON_STATUS_SIZE = 256
};

struct daemon_loop {
    struct configuration *config;
    uint64_t tick_ms;
    /* Does what is due, and says how things stand, for `systemctl status`. */
    void (*tick)(void *context, char status[DAEMON_STATUS_SIZE]);
    void *context;
    const struct thread_probe *probes; /* of threads beside the main one */
    size_t probe_count;
};

/* Says that the daemon is ready, takes turns and reloads, and returns once it is told to stop. */
int daemon_loop(const struct daemon_loop *loop, struct error *error);
