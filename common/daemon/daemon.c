#include "common/daemon/daemon.h"

#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>

#include "common/clock.h"
#include "common/log_limit.h"

enum {
    EXIT_USAGE = 2
};

static sigset_t held_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

int daemon_main(const struct program *program, struct configuration *options, int argc, char **argv,
                int (*run)(void *options, struct error *error))
{
    const sigset_t signals = held_signals();
    struct error error;
    int r = configuration_read(options, program, argc, argv, &error);
    int status = r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

    if (r == 0) {
        signal(SIGPIPE, SIG_IGN);
        pthread_sigmask(SIG_BLOCK, &signals, NULL);
        status = run(options, &error) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
        log_limits_report(true);
    }
    if (status != EXIT_SUCCESS) {
        log_error("%s", error.text);
        sd_notifyf(false, "STATUS=%.*s", (int)strcspn(error.text, "\n"), error.text);
    }
    configuration_done(options);
    return status;
}

void daemon_prepare_for_io(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    /* Our allocations must not wait for the writeback of dirty pages, which may depend on us. */
    prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
    /* The prctl needs CAP_SYS_RESOURCE. Drop that now, since it would also let us use up a
     * filesystem's reserved blocks. */
    if (geteuid() != 0)
        syscall(SYS_capset, &header, none);
}

static void tick(const struct daemon_loop *loop, char reported[DAEMON_STATUS_SIZE])
{
    char status[DAEMON_STATUS_SIZE];

    loop->tick(loop->context, status);
    log_limits_report(false);
    status[strcspn(status, "\n")] = '\0';
    if (strcmp(status, reported) != 0)
        sd_notifyf(false, "READY=1\nSTATUS=%s", status);
    memcpy(reported, status, DAEMON_STATUS_SIZE);
}

static void reload(const struct daemon_loop *loop)
{
    sd_notify(false, "RELOADING=1");
    configuration_reload(loop->config);
    sd_notify(false, "READY=1");
}

int daemon_loop(const struct daemon_loop *loop, struct error *error)
{
    const struct timespec pause = timespec_from_ms(loop->tick_ms);
    const sigset_t signals = held_signals();
    char reported[DAEMON_STATUS_SIZE] = "";
    struct watchdog watchdog;
    int number, r = watchdog_start(&watchdog, loop->probes, loop->probe_count);

    if (r < 0)
        return error_set(error, r, "cannot start the watchdog's thread: %s", strerror(-r));
    do {
        tick(loop, reported);
        watchdog.main_ticks++;
        number = sigtimedwait(&signals, NULL, &pause);
        if (number == SIGHUP)
            reload(loop);
    } while (number != SIGINT && number != SIGTERM);
    log_info("stopping");
    sd_notify(false, "STOPPING=1\nSTATUS=Stopping");
    watchdog_stop(&watchdog);
    return 0;
}
