/* Runs other programs. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdio.h>

#include "common/macros.h"

/* Berth's programs are installed side by side. Gives `name` if that one is not, for PATH to find.
 */
const char *process_find_sibling(char path[PATH_MAX], const char *name);

/* Looks on PATH and then in /sbin. Waits, and returns the exit status or a negative errno. Unless
 * `output` is NULL, it gets the start of all that the program prints, without the last newline. */
int process_run(const char *const *arguments, char *output, size_t size);

/* The same, and the program has the descriptor, with its locks, even if this process dies. */
int process_run_holding(int held_fd, const char *const *arguments, char *output, size_t size);

/* Like process_run(), but `reader` gets standard output as it comes, and `complaint` the start of
 * standard error. The program is killed if the reader stops early, as it does after a signal. */
int process_read(const char *const *arguments, void (*reader)(FILE *, void *), void *context,
                 char *complaint, size_t size);
