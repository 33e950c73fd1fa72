/* One line per message on standard error, from any thread, or an entry in the journal if that is
 * where standard error goes. Control characters are escaped, so text from a peer cannot forge a
 * line. Never pass a token or a credential. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "common/macros.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

/* Takes "error", "warning", "info" or "debug"; otherwise -EINVAL. */
int log_level_named(const char *name);

/* It starts as LOG_LEVEL_INFO. */
void log_set_threshold(enum log_level level);
bool log_is_wanted(enum log_level level);

/* Keeps errno, and the format may use %m. A message is cut at 1 KiB. */
void log_message(enum log_level level, const char *format, ...) PRINTF_LIKE(2);
void log_message_from_list(enum log_level level, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

enum {
    LOG_FIELDS_MAX = 12
};

/* The journal gets a field as BERTH_NAME=value. A field without a value is left out. */
struct log_field {
    const char *name, *value;
};

/* `fields` ends with a NULL name. They repeat what the message says, for filtering. */
void log_event(enum log_level level, const struct log_field *fields, const char *message);

/* The ID of the request that this thread serves, or NULL. It marks the thread's messages and its
 * HTTP calls. The text is not copied. */
void log_set_request(const char *id);
const char *log_request(void);

#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_LEVEL_DEBUG, __VA_ARGS__)
