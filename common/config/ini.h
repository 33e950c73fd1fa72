/* INI files without sections, with errors that name the file and the line. */
#pragma once

#include <limits.h>

#include "common/error.h"

#define CONFIG_DIRECTORY "/etc/berth"

enum {
    CONFIG_FILE_MAX_BYTES = 64 * 1024,
    CONFIG_LINE_MAX_BYTES = 4096,
};

/* One line of the file. Its texts are valid only during the call to the setter, and the value is
 * never empty. */
struct config_entry {
    const char *file, *key, *value;
    int line;
};

typedef int config_setter(void *context, const struct config_entry *entry, struct error *error);

/* -ENOENT if there is no such file, and -EINVAL for any other fault. Spacing, CRLF, a byte order
 * mark and quotes around a value do not matter. A comment has a line to itself, or follows a space.
 * Messages quote no value, which could be a secret. */
int config_file_read(const char *path, config_setter *set, void *context, struct error *error);

/* Reads the entry's value as a path. A relative path starts at the config file's directory, and
 * "~/" at $HOME, so that it means the same from every working directory. */
int config_entry_path(const struct config_entry *entry, char path[PATH_MAX], struct error *error);
