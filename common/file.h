/* Small files and directories, written so that a crash leaves the old state or the new. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Writes "directory/name", or returns -ENAMETOOLONG. */
int path_join(char path[PATH_MAX], const char *directory, const char *name);

/* The text has room beyond PATH_MAX, so that a path which is too long is not cut short, and fails
 * when it is used. */
struct file_path {
    char text[PATH_MAX + 64];
};

struct file_path path_with_suffix(const char *path, const char *suffix);

/* Makes the directory and its missing parents, durably. An existing one is left as it is. */
int make_directories(const char *path, mode_t mode);

/* Makes the creation, renaming or removal of `path` durable. */
int sync_parent_directory(const char *path);

/* Reads a whole file and appends a NUL. Returns its length, or -EFBIG if that would not fit. */
ssize_t read_small_file(const char *path, char *buffer, size_t size);

int write_whole(int fd, const void *bytes, size_t count);

/* Replaces the file atomically and durably. */
int write_file(const char *path, const void *bytes, size_t count, mode_t mode);

static inline int write_private_file(const char *path, const void *bytes, size_t count)
{
    return write_file(path, bytes, count, 0600);
}

/* Locks the file against other processes, and creates it if it is missing. Returns a descriptor
 * that holds the lock until it is closed, or -EWOULDBLOCK. */
int lock_file(const char *path);

/* Opens the same file again, even if it has been renamed or removed. Returns a descriptor. */
int reopen_file(int fd, int flags);

int set_nonblocking(int fd, bool nonblocking);

/* Whether the filesystem of this file, which is open for writing, has reflinks. */
bool file_can_clone(int fd);
