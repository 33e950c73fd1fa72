#include <errno.h>

#include "common/clock.h"
#include "common/daemon.h"
#include "common/log.h"
#include "host/agent/keeper.h"
#include "host/run_state.h"

enum {
    EXIT_USAGE = 2,
    TURN_MS = 200,
};

/* The lock is held until the process ends. */
static int take_host(const struct options *options, struct error *error)
{
    char token[CLIENT_TOKEN_SIZE];
    int r = client_token_read(token, options->token_file, error);

    if (r == 0 && geteuid() != 0)
        return error_set(error, -EPERM, "only root can map devices");
    return r < 0 ? r : run_state_become_agent(error);
}

int main(int argc, char **argv)
{
    const struct timespec turn = timespec_from_ms(TURN_MS);
    struct options options;
    struct keeper keeper;
    struct error error;
    int r = options_parse(argc, argv, &options, &error);

    if (r < 0)
        log_error("%s", error.text);
    if (r)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    sigset_t stop_signals = daemon_prepare_for_io();
    if (take_host(&options, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }

    keeper_init(&keeper, &options);
    do
        keeper_take_turn(&keeper);
    while (sigtimedwait(&stop_signals, NULL, &turn) < 0);
    /* The devices stay. A job may be blocked for minutes, and the next agent finishes its work. */
    _exit(EXIT_SUCCESS);
}
