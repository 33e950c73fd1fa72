#include "common/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

enum {
    MESSAGE_BYTES = 1024,
    ESCAPE_BYTES = 4,
    ESCAPED_SIZE = MESSAGE_BYTES * ESCAPE_BYTES + 1,
    FIELD_SIZE = 160,
};

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static _Atomic enum log_level threshold = LOG_LEVEL_INFO;
static _Thread_local const char *request_id;
static bool has_journal;

int log_level_named(const char *name)
{
    for (size_t level = 0; level < ARRAY_COUNT(level_names); level++) {
        if (strcmp(name, level_names[level]) == 0)
            return level;
    }
    return -EINVAL;
}

void log_set_threshold(enum log_level level)
{
    threshold = level;
}

bool log_is_wanted(enum log_level level)
{
    return level <= threshold;
}

void log_set_request(const char *id)
{
    request_id = id;
}

const char *log_request(void)
{
    return request_id;
}

static void escape(char escaped[ESCAPED_SIZE], const char *message)
{
    for (size_t i = 0; i < MESSAGE_BYTES && message[i]; i++) {
        unsigned char c = message[i];
        escaped += sprintf(escaped, c < ' ' || c == 0x7f ? "\\x%02x" : "%c", c);
    }
    *escaped = '\0';
}

/* $JOURNAL_STREAM alone proves nothing: a program inherits it even if its output has been
 * redirected. So compare it with what standard error really is. */
static void detect_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    char own[64];
    struct stat status;

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return;
    snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    has_journal = strcmp(own, stream) == 0;
}

static struct iovec PRINTF_LIKE(3) format_field(char *text, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return (struct iovec){text, strlen(text)};
}

static int send_entry(enum log_level level, const struct log_field *fields, const char *message)
{
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    char text[ESCAPED_SIZE + FIELD_SIZE], more[LOG_FIELDS_MAX + 3][FIELD_SIZE];
    struct iovec entry[ARRAY_COUNT(more) + 1] = {
        format_field(more[0], FIELD_SIZE, "PRIORITY=%d", priorities[level]),
        format_field(more[1], FIELD_SIZE, "SYSLOG_IDENTIFIER=%s", program_invocation_short_name),
    };
    int count = 2;

    if (request_id) {
        entry[count] = format_field(more[count], FIELD_SIZE, "BERTH_REQUEST_ID=%s", request_id);
        count++;
    }
    for (size_t i = 0; fields && fields[i].name && i < LOG_FIELDS_MAX; i++) {
        if (!fields[i].value || !*fields[i].value)
            continue;
        entry[count] =
            format_field(more[count], FIELD_SIZE, "BERTH_%s=%s", fields[i].name, fields[i].value);
        count++;
    }
    entry[count] = format_field(text, sizeof(text), "MESSAGE=%s", message);
    return sd_journal_sendv(entry, count + 1);
}

/* One write, so that the lines of several threads and processes do not mix. */
static void write_line(enum log_level level, const char *message)
{
    char line[ESCAPED_SIZE + FIELD_SIZE];
    int length = snprintf(line, sizeof(line), "%.40s: %s: %s%s%.40s%s\n",
                          program_invocation_short_name, level_names[level], message,
                          request_id ? " [" : "", request_id ?: "", request_id ? "]" : "");
    UNUSED ssize_t written = write(STDERR_FILENO, line, length);
}

void log_event(enum log_level level, const struct log_field *fields, const char *message)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char escaped[ESCAPED_SIZE];
    int saved_errno = errno;

    if (!log_is_wanted(level))
        return;
    pthread_once(&once, detect_journal);
    escape(escaped, message);
    if (!has_journal || send_entry(level, fields, escaped) < 0)
        write_line(level, escaped);
    errno = saved_errno;
}

void log_message_from_list(enum log_level level, const char *format, va_list arguments)
{
    char message[MESSAGE_BYTES];

    if (!log_is_wanted(level))
        return;
    vsnprintf(message, sizeof(message), format, arguments);
    log_event(level, NULL, message);
}

void log_message(enum log_level level, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_message_from_list(level, format, arguments);
    va_end(arguments);
}
