/* A file of mode 0600 that gets its name only once it is whole and durable. Failures are -1, with
 * errno set. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct whole_file {
    char path[PATH_MAX];         /* with links resolved */
    char partial_path[PATH_MAX]; /* empty until it is begun */
};

/* Returns the descriptor to write to, which the caller closes. */
int whole_file_begin(struct whole_file *file, const char *path);

int whole_file_finish(const struct whole_file *file, int fd, bool may_replace);

/* Safe in a signal handler. */
void whole_file_abandon(const struct whole_file *file);
