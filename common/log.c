#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"

enum {
    MESSAGE_BYTES = 1024,
    PREFIX_BYTES = 64,
    ESCAPE_BYTES = 4,
    LIMIT_COUNT = 100,
    LIMIT_WINDOW_MS = 10000,
};

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static enum log_level threshold = LOG_LEVEL_INFO;

int log_set_level(const char *name)
{
    for (size_t level = 0; level < ARRAY_COUNT(level_names); level++) {
        if (strcmp(name, level_names[level]) == 0) {
            threshold = level;
            return 0;
        }
    }
    return -EINVAL;
}

static void write_line(enum log_level level, const char *message)
{
    char line[PREFIX_BYTES + MESSAGE_BYTES * ESCAPE_BYTES];
    size_t length = snprintf(line, PREFIX_BYTES, "%.40s: %s: ", program_invocation_short_name,
                             level_names[level]);

    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            length += snprintf(line + length, ESCAPE_BYTES + 1, "\\x%02x", *c);
        else
            line[length++] = *c;
    }
    line[length++] = '\n';
    /* One write, so that the lines of several threads and processes do not mix. */
    UNUSED ssize_t written = write(STDERR_FILENO, line, length);
}

void log_message(enum log_level level, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    int saved_errno = errno;
    va_list arguments;

    if (level > threshold)
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    write_line(level, message);
    errno = saved_errno;
}

bool log_limit_allows(struct log_limit *limit)
{
    uint64_t now_ms = monotonic_ms();

    if (now_ms >= limit->window_end_ms)
        *limit = (struct log_limit){.window_end_ms = now_ms + LIMIT_WINDOW_MS};
    if (limit->count == LIMIT_COUNT)
        log_warning("holding back further messages like the last for a few seconds");
    return limit->count++ < LIMIT_COUNT;
}
