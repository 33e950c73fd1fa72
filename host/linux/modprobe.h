#pragma once

#include <stdbool.h>

/* `proof` is a path that exists once the module is loaded. Runs modprobe unless it exists already,
 * and returns whether it exists afterwards. */
bool modprobe(const char *name, const char *proof);

enum module_state {
    MODULE_MISSING,
    MODULE_INSTALLED, /* or built into the kernel */
    MODULE_LOADED,
};

/* Takes the name with underscores, as in /sys/module. It loads nothing. */
enum module_state module_find(const char *name);
