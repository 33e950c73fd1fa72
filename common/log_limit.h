/* Bounds the lines that can be caused again and again. Each subject may have 10 lines a second, or
 * 1,000 at once, so none can fill the log or crowd out another. Any thread may call these
 * functions.
 *
 * A subject is a tenant's ID, or a few words such as "unknown NBD clients". It is remembered for
 * good, so it must never be a peer's own text. */
#pragma once

#include "common/log.h"

enum {
    LOG_SUBJECT_SIZE = 48
};

/* Counts a line, either as written or as left out. It takes a lock. */
bool log_limit_allows(const char *subject);

/* Logs how many lines each subject has had left out: those that have waited for a few seconds, or
 * all of them. */
void log_limits_report(bool is_last);

/* Like log_message(), within the subject's limit. */
void log_about(const char *subject, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

#define log_error_about(subject, ...) log_about(subject, LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning_about(subject, ...) log_about(subject, LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info_about(subject, ...) log_about(subject, LOG_LEVEL_INFO, __VA_ARGS__)
