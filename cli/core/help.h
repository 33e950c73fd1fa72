#pragma once

#include <stdio.h>

#include "cli/core/command.h"

#define HELP_PURPOSE "Manages a Berth volume service, and maps its volumes on this host."
#define HELP_EXIT_CODES                                                                            \
    "0 done, 1 failed, 2 usage, 3 not found, 4 conflict, 5 refused, 6 unreachable."

/* Does not end the line. */
void help_write_synopsis(FILE *to, const struct command_group *group,
                         const struct command *command);

void help_for_program(const struct command_group *const *groups);
void help_for_group(const struct command_group *group);
void help_for_command(const struct command_group *group, const struct command *command);
