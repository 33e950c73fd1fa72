/* A daemon's --help and man page, on standard output. */
#pragma once

#include "common/config/settings.h"

void configuration_print_help(const struct program *program);
void configuration_print_manual(const struct program *program);
