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

struct watched_thread {
    struct thread_probe probe;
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
    /* Threads named "iou-..." are io_uring's workers, which hold nothing that we wait for. */
    return wanted_name ? strcmp(name + 1, wanted_name) == 0 : strncmp(name, "(iou-", 5) != 0;
}

static bool is_excused(const struct thread_probe *probe)
{
    AUTO(globfree) glob_t threads = {0};
    bool is_any_asleep = false;

    glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc && !is_any_asleep; i++)
        is_any_asleep = sleeps_uninterruptibly(threads.gl_pathv[i], probe->thread_name);
    return is_any_asleep;
}

/* Returns whether the thread has made progress, or been excused, since the watchdog was last
 * fed. */
static bool is_alive(struct watchdog *watchdog, struct watched_thread *watched, uint64_t fed_ms)
{
    uint64_t count = watched->probe.ping(watched->probe.context), now_ms = monotonic_ms();

    if (count != watched->count || is_excused(&watched->probe))
        *watched = (struct watched_thread){watched->probe, count, now_ms, false};
    if (now_ms - watched->alive_ms > watchdog->limit_ms / 2 && !watched->is_reported) {
        log_error("%s is stuck; systemd will restart the daemon", watched->probe.name);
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
            are_all_alive &= is_alive(watchdog, &watchdog->probes[i], fed_ms);
        if (are_all_alive) {
            sd_notify(false, "WATCHDOG=1");
            fed_ms = monotonic_ms();
        }
    }
    return NULL;
}

static uint64_t count_main_ticks(void *watchdog)
{
    return ((struct watchdog *)watchdog)->main_ticks;
}

int watchdog_start(struct watchdog *watchdog, const struct thread_probe *probes, size_t count)
{
    const struct thread_probe main_probe = {"the main thread", count_main_ticks, watchdog, NULL};
    uint64_t limit_us;

    *watchdog = (struct watchdog){.count = count + 1};
    if (sd_watchdog_enabled(false, &limit_us) <= 0)
        return 0;
    watchdog->limit_ms = MAX(limit_us / 1000, ROUNDS_PER_LIMIT);
    watchdog->probes = calloc(watchdog->count, sizeof(*watchdog->probes));
    if (!watchdog->probes)
        return -ENOMEM;
    for (size_t i = 0; i < watchdog->count; i++)
        watchdog->probes[i] =
            (struct watched_thread){i < count ? probes[i] : main_probe, .alive_ms = monotonic_ms()};
    latch_init(&watchdog->stop);
    int r = -pthread_create(&watchdog->thread, NULL, watchdog_thread, watchdog);
    if (r < 0)
        free(watchdog->probes);
    return r;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog->probes)
        return;
    latch_open(&watchdog->stop);
    pthread_join(watchdog->thread, NULL);
    free(watchdog->probes);
}
