#include "common/daemon/watchdog.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "common/file.h"
#include "common/log.h"

enum {
    ROUNDS_PER_LIMIT = 8,
    STAT_SIZE = 1024,
};

struct watched_pulse {
    struct pulse pulse;
    uint64_t count, alive_ms;
    bool is_reported;
};

/* The file reads "ID (NAME) STATE ...". */
static bool sleeps_uninterruptibly(const char *stat_path, const char *wanted_name)
{
    char text[STAT_SIZE];
    char *name = read_small_file(stat_path, text, sizeof(text)) > 0 ? strchr(text, '(') : NULL;
    char *end = name ? strrchr(name, ')') : NULL;

    if (!end || strncmp(end, ") D", 3) != 0)
        return false;
    *end = '\0';
    /* Those are io_uring's, which hold nothing that we wait for. */
    return wanted_name ? strcmp(name + 1, wanted_name) == 0 : strncmp(name, "(iou-", 5) != 0;
}

static bool is_excused(const struct pulse *pulse)
{
    AUTO(globfree) glob_t threads = {0};
    bool is_any_asleep = false;

    glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc && !is_any_asleep; i++)
        is_any_asleep = sleeps_uninterruptibly(threads.gl_pathv[i], pulse->thread_name);
    return is_any_asleep;
}

/* Whether it has shown life since the watchdog was last fed. */
static bool feel(struct watchdog *watchdog, struct watched_pulse *watched, uint64_t fed_ms)
{
    uint64_t count = watched->pulse.knock(watched->pulse.context), now_ms = monotonic_ms();

    if (count != watched->count || is_excused(&watched->pulse))
        *watched = (struct watched_pulse){watched->pulse, count, now_ms, false};
    if (now_ms - watched->alive_ms > watchdog->limit_ms / 2 && !watched->is_reported) {
        log_error("%s is stuck; systemd will restart the daemon", watched->pulse.name);
        watched->is_reported = true;
    }
    return watched->alive_ms > fed_ms;
}

static void *watchdog_thread(void *argument)
{
    struct watchdog *watchdog = argument;
    uint64_t fed_ms = monotonic_ms();

    pthread_setname_np(pthread_self(), "berth-watchdog");
    while (!latch_wait(&watchdog->stop, monotonic_ms() + watchdog->limit_ms / ROUNDS_PER_LIMIT)) {
        bool are_all_alive = true;
        for (size_t i = 0; i < watchdog->count; i++)
            are_all_alive &= feel(watchdog, &watchdog->pulses[i], fed_ms);
        if (are_all_alive) {
            sd_notify(false, "WATCHDOG=1");
            fed_ms = monotonic_ms();
        }
    }
    return NULL;
}

static uint64_t count_main_turns(void *watchdog)
{
    return ((struct watchdog *)watchdog)->main_turns;
}

int watchdog_start(struct watchdog *watchdog, const struct pulse *pulses, size_t count)
{
    const struct pulse main_pulse = {"the main thread", count_main_turns, watchdog, NULL};
    uint64_t limit_us;

    *watchdog = (struct watchdog){.count = count + 1};
    if (sd_watchdog_enabled(false, &limit_us) <= 0)
        return 0;
    watchdog->limit_ms = MAX(limit_us / 1000, ROUNDS_PER_LIMIT);
    watchdog->pulses = calloc(watchdog->count, sizeof(*watchdog->pulses));
    if (!watchdog->pulses)
        return -ENOMEM;
    for (size_t i = 0; i < watchdog->count; i++)
        watchdog->pulses[i] =
            (struct watched_pulse){i < count ? pulses[i] : main_pulse, .alive_ms = monotonic_ms()};
    latch_init(&watchdog->stop);
    int r = -pthread_create(&watchdog->thread, NULL, watchdog_thread, watchdog);
    if (r < 0)
        free(watchdog->pulses);
    return r;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog->pulses)
        return;
    latch_open(&watchdog->stop);
    pthread_join(watchdog->thread, NULL);
    free(watchdog->pulses);
}
