#include "common/daemon.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "common/log.h"

int daemon_take_option(int option, const char *spelling, const char *name, const char *usage,
                       struct error *error)
{
    switch (option) {
    case 'g':
        if (log_set_level(optarg) < 0)
            return error_set(error, -EINVAL, "--log-level takes error, warning, info or debug");
        return 0;
    case 'h':
        fputs(usage, stdout);
        return 1;
    case 'v':
        printf("%s " BERTH_VERSION "\n", name);
        return 1;
    case ':':
        return error_set(error, -EINVAL, "%s needs a value", spelling);
    default:
        return error_set(error, -EINVAL, "unknown argument '%s'", spelling);
    }
}

sigset_t daemon_prepare_for_io(void)
{
    sigset_t stop_signals;

    /* Our allocations must not wait for dirty pages that only we can get moving. This takes
     * CAP_SYS_RESOURCE. */
    prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
    signal(SIGHUP, SIG_IGN); /* so that one meant for berth-api does no harm */
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
    return stop_signals;
}
