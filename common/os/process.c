#include "common/os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/macros.h"

const char *process_find_sibling(char path[PATH_MAX], const char *name)
{
    char own[PATH_MAX];

    if (realpath("/proc/self/exe", own) && path_join(path, dirname(own), name) == 0 &&
        access(path, X_OK) == 0)
        return path;
    return name;
}

static int spawn(pid_t *child, const char *const *arguments, int output_fd, int error_fd,
                 int held_fd)
{
    posix_spawn_file_actions_t actions;
    char path[PATH_MAX];

    posix_spawn_file_actions_init(&actions);
    if (output_fd >= 0) {
        posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
    }
    /* Duplicating a descriptor onto itself only clears its close-on-exec flag. */
    if (held_fd >= 0)
        posix_spawn_file_actions_adddup2(&actions, held_fd, held_fd);
    int r = -posix_spawnp(child, *arguments, &actions, NULL, (char *const *)arguments, environ);
    if (r == -ENOENT && path_join(path, "/sbin", *arguments) == 0)
        r = -posix_spawn(child, path, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

static void read_output(int fd, char *output, size_t size)
{
    ssize_t length = pread(fd, output, size - 1, 0);

    length = MAX(length, 0);
    output[length - (length && output[length - 1] == '\n')] = '\0';
}

static int await(pid_t child)
{
    int status;

    if (waitpid(child, &status, 0) < 0)
        return -errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
}

int process_run_holding(int held_fd, const char *const *arguments, char *output, size_t size)
{
    AUTO(close_fd) int fd = output ? memfd_create("output", MFD_CLOEXEC) : -1;
    pid_t child;
    int r = spawn(&child, arguments, fd, fd, held_fd) ?: await(child);

    if (output)
        read_output(fd, output, size);
    return r;
}

int process_run(const char *const *arguments, char *output, size_t size)
{
    return process_run_holding(-1, arguments, output, size);
}

int process_read(const char *const *arguments, void (*reader)(FILE *, void *), void *context,
                 char *error_output, size_t size)
{
    AUTO(close_fd) int error_fd = memfd_create("complaint", MFD_CLOEXEC);
    int ends[2];
    pid_t child;

    if (error_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    FILE *output = fdopen(ends[0], "r");
    int r = output ? spawn(&child, arguments, ends[1], error_fd, -1) : -ENOMEM;
    close(ends[1]);
    if (r == 0) {
        reader(output, context);
        if (!feof(output))
            kill(child, SIGKILL);
        r = await(child);
    }
    if (output)
        fclose(output);
    else
        close(ends[0]);
    read_output(error_fd, error_output, size);
    return r;
}
