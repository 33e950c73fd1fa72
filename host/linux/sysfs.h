#pragma once

#include <stddef.h>
#include <stdint.h>

/* Reads the file "directory/name", and drops its line break. */
int sysfs_read(const char *directory, const char *name, char *value, size_t size);

/* Reads the first numbers of a file that has a row of them. Those that it lacks are 0. */
int sysfs_read_counts(const char *directory, const char *name, uint64_t *counts, size_t count);

/* Writes the value in one piece, as the kernel expects, and returns the driver's errno. */
int sysfs_write(const char *directory, const char *name, const char *value);
