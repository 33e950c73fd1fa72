#include "common/log_limit.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/index.h"
#include "common/lock.h"

enum {
    MS_PER_LINE = 100,
    BURST_LINES = 1000,
    REPORT_AFTER_MS = 5000,
    REPORTS_AT_ONCE = 64,
};

struct log_limit {
    char subject[LOG_SUBJECT_SIZE];
    uint64_t paid_at_ms; /* when it will have its whole burst again */
    uint64_t left_out, report_at_ms;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *limits;

static struct log_limit *find_or_add_locked(const char *subject)
{
    struct log_limit new = {0};

    snprintf(new.subject, sizeof(new.subject), "%s", subject);
    struct log_limit *limit = index_find(&limits, new.subject);
    if (limit || !(limit = malloc(sizeof(*limit))))
        return limit;
    *limit = new;
    if (index_add(&limits, limit) == 0)
        return limit;
    free(limit);
    return NULL;
}

bool log_limit_allows(const char *subject)
{
    LOCKED(&lock);
    struct log_limit *limit = find_or_add_locked(subject);
    uint64_t now_ms = monotonic_ms();

    if (!limit)
        return true;
    uint64_t paid_at_ms = MAX(limit->paid_at_ms, now_ms) + MS_PER_LINE;
    if (paid_at_ms - now_ms <= (uint64_t)BURST_LINES * MS_PER_LINE) {
        limit->paid_at_ms = paid_at_ms;
        return true;
    }
    if (limit->left_out++ == 0)
        limit->report_at_ms = now_ms + REPORT_AFTER_MS;
    return false;
}

void log_about(const char *subject, enum log_level level, const char *format, ...)
{
    va_list arguments;

    if (!log_is_wanted(level) || !log_limit_allows(subject))
        return;
    va_start(arguments, format);
    log_message_from_list(level, format, arguments);
    va_end(arguments);
}

struct due_reports {
    uint64_t until_ms;
    struct log_limit limits[REPORTS_AT_ONCE];
    size_t count;
};

static void take_if_due(void *object, void *context)
{
    struct log_limit *limit = object;
    struct due_reports *due = context;

    if (!limit->left_out || limit->report_at_ms > due->until_ms || due->count == REPORTS_AT_ONCE)
        return;
    due->limits[due->count++] = *limit;
    limit->left_out = 0;
}

/* It logs without the lock, since the log may block, and workers take that lock. */
void log_limits_report(bool is_last)
{
    struct due_reports due = {.until_ms = is_last ? UINT64_MAX : monotonic_ms()};

    do {
        due.count = 0;
        pthread_mutex_lock(&lock);
        index_for_each(&limits, take_if_due, &due);
        pthread_mutex_unlock(&lock);
        for (const struct log_limit *limit = due.limits; limit < due.limits + due.count; limit++)
            log_warning("left out %" PRIu64 " lines about %s", limit->left_out, limit->subject);
    } while (due.count == REPORTS_AT_ONCE);
}
