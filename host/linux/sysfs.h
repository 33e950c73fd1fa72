#pragma once

#include <stddef.h>

/* Reads the file "directory/name", and drops its line break. */
int sysfs_read(const char *directory, const char *name, char *value, size_t size);

/* Writes the value in one piece, as the kernel expects, and returns the driver's errno. */
int sysfs_write(const char *directory, const char *name, const char *value);
