/* The ",NAME=VALUE" parts at the end of an option, as in `fast=/srv/fast,cache=writeback`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

/* A suffix that has one of two values. */
struct suffix {
    const char *name, *values[2];
    bool given, is_second; /* set by take_suffixes() */
};

/* Reads the suffixes, and cuts them off the text. */
int take_suffixes(char *text, struct suffix *suffixes, size_t count, struct error *error);
