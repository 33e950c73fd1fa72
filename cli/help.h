#pragma once

#include "cli/command.h"

void help_for_program(const struct command_group *const *groups, size_t count);
void help_for_group(const struct command_group *group);
void help_for_command(const struct command_group *group, const struct command *command);
