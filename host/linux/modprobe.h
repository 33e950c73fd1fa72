#pragma once

#include <stdbool.h>

/* Tries modprobe unless `proof`, a path that the module makes, exists. Returns whether it does. */
bool modprobe(const char *name, const char *proof);
