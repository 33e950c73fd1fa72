/* A large file that a command makes. It appears under its name only when it is whole, and a signal
 * that ends the program removes what there is of it. There is one such file at a time. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

/* Returns the descriptor to write to, which the caller closes. It refuses a path that is not a
 * regular file, and one that exists unless `may_replace`. */
int output_file_begin(const char *path, bool may_replace, struct error *error);

/* The name of the file until it is finished. */
const char *output_file_partial_path(void);

/* Finishes the file, or removes it if `result` is a failure. Returns the first failure. */
int output_file_end(int fd, int result, struct error *error);

/* Turns a negative errno into an error about the file. */
int output_file_explain(int result, struct error *error);
