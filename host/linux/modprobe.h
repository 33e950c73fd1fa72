#pragma once

#include <stdbool.h>

/* `proof` is a path that exists once the module is loaded. Runs modprobe unless it exists already,
 * and returns whether it exists afterwards. */
bool modprobe(const char *name, const char *proof);
