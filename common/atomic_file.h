/* Writes a large file of mode 0600 under a temporary name, and renames it once it is complete and
 * durable. For contents that are all in memory, see write_file(). */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct atomic_file {
    char path[PATH_MAX];         /* the final name, with links resolved */
    char partial_path[PATH_MAX]; /* the temporary name; empty until the file has been begun */
};

/* Returns the descriptor to write to, which the caller closes, or a negative errno. */
int atomic_file_begin(struct atomic_file *file, const char *path);

/* Syncs the file and gives it its final name. -EEXIST if that is taken and `may_replace` is false.
 */
int atomic_file_finish(const struct atomic_file *file, int fd, bool may_replace);

/* Removes the temporary file. Safe in a signal handler. */
void atomic_file_abandon(const struct atomic_file *file);
