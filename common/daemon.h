/* What the daemons' command lines and signals have in common. */
#pragma once

#include <signal.h>

#include "common/error.h"

/* Takes what getopt has made of --log-level ('g'), --help ('h'), --version ('v') or a mistake.
 * Returns 1 if it has printed what was asked for. */
int daemon_take_option(int option, const char *spelling, const char *name, const char *usage,
                       struct error *error);

/* For a daemon that block devices wait for. Call it before any thread starts, so that all inherit
 * it, and then wait for the signals that it gives. */
sigset_t daemon_prepare_for_io(void);
