/* berthctl's config file, which gives defaults to the options that have a key. */
#pragma once

#include "cli/core/options.h"

#define CONFIG_NAME "berth/berthctl.conf"

/* Reads the file that is named, or else the first of the usual ones that exists, into
 * `line->configured`. Call it once. */
int config_load(struct command_line *line, struct error *error);
