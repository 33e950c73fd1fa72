#include "tests/cards/report.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    MAX_FINDINGS = 1000,
    FINDING_BYTES = 256,
};

static const char *report_prefix;
static char log_path[PATH_MAX];
static _Atomic int64_t *counts;

void report_open(const char *prefix)
{
    const size_t bytes = COUNT_KINDS * sizeof(*counts);
    char path[PATH_MAX];

    report_prefix = prefix;
    snprintf(log_path, sizeof(log_path), "%s.log", prefix);
    snprintf(path, sizeof(path), "%s.counts", prefix);
    AUTO(close_fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, bytes) < 0)
        err(EXIT_FAILURE, "cannot make the card's report '%s'", path);
    counts = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counts == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map '%s'", path);
    for (unsigned i = 0; i < COUNT_KINDS; i++)
        counts[i] = 0;
}

static const char *flag_path(char path[PATH_MAX], const char *name)
{
    snprintf(path, PATH_MAX, "%s.%s", report_prefix, name);
    return path;
}

bool report_has_flag(const char *name)
{
    return access(flag_path((char[PATH_MAX]){0}, name), F_OK) == 0;
}

bool report_take_flag(const char *name)
{
    return unlink(flag_path((char[PATH_MAX]){0}, name)) == 0;
}

void report_count(enum count count, int64_t change)
{
    counts[count] += change;
}

/* The file is not kept open, since tests count the program's descriptors. */
void report(enum finding finding, const char *format, ...)
{
    static const char *const names[] = {"refused", "violation", "exposed"};
    static atomic_uint written[ARRAY_COUNT(names)];
    char text[FINDING_BYTES];
    va_list arguments;

    if (written[finding]++ >= MAX_FINDINGS)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    AUTO(close_fd) int fd = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, "%s: %s\n", names[finding], text) < 0)
        err(EXIT_FAILURE, "cannot write '%s'", log_path);
}
