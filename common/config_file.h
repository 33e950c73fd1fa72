/* INI files, with errors that name the file and the line. */
#pragma once

#include "common/error.h"

enum {
    CONFIG_FILE_MAX_BYTES = 64 * 1024,
    CONFIG_LINE_MAX_BYTES = 4096,
};

/* `section` is empty before the first heading. The texts last only for the call. */
typedef int config_setter(void *context, const char *section, const char *key, const char *value,
                          struct error *error);

/* -ENOENT if there is no such file, and -EINVAL for any other fault. Spacing, CRLF, a byte order
 * mark and quotes around a value do not matter. A comment has a line to itself, or follows a space.
 * Messages quote no value, which could be a secret. */
int config_file_read(const char *path, config_setter *set, void *context, struct error *error);
