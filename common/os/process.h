/* Runs other programs. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdio.h>

#include "common/macros.h"

/* Finds another of Berth's programs, which are installed in one directory. If it is not beside this
 * program, it returns `name`, to be looked up on PATH. */
const char *process_find_sibling(char path[PATH_MAX], const char *name);

/* Runs a program from PATH or else /sbin, waits for it, and returns its exit status or a negative
 * errno. Unless `output` is NULL, it gets the start of all that the program prints, without the
 * last newline. */
int process_run(const char *const *arguments, char *output, size_t size);

/* The same, but the program inherits `held_fd`. The descriptor and its locks then last until the
 * program ends, even if this process dies. */
int process_run_holding(int held_fd, const char *const *arguments, char *output, size_t size);

/* Like process_run(), but `reader` gets standard output as it comes, and `error_output` the start
 * of standard error. The program is killed if the reader stops early, as it does after a signal. */
int process_read(const char *const *arguments, void (*reader)(FILE *, void *), void *context,
                 char *error_output, size_t size);
