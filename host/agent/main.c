#include <errno.h>

#include "common/daemon/daemon.h"
#include "host/agent/keeper.h"
#include "host/run_state.h"

/* The lock is held until the process ends. */
static int take_host(struct error *error)
{
    if (geteuid() != 0)
        return error_set(error, -EPERM, "only root can map devices");
    return run_state_become_agent(error);
}

/* Also those that berthctl, an earlier agent or the CSI driver has made. */
static json_t *recall_all(UNUSED const struct options *options)
{
    return run_state_recall(NOTE_STACKED, NULL);
}

static const struct keeper_charge whole_host = {api_poll_run, recall_all, .needs_stack = false};

static void take_turn(void *keeper, char status[DAEMON_STATUS_SIZE])
{
    keeper_take_turn(keeper);
    keeper_describe(keeper, status, DAEMON_STATUS_SIZE);
}

static int run(void *context, struct error *error)
{
    static char machine_name[HOST_NAME_MAX + 1];
    struct options *options = context;
    struct keeper keeper;

    gethostname(machine_name, sizeof(machine_name));
    options->host = options->host ?: machine_name;
    daemon_prepare_for_io();
    int r = take_host(error);
    if (r < 0)
        return r;
    keeper_init(&keeper, options, &whole_host);
    r = daemon_loop(
        &(struct daemon_loop){&options->config, KEEPER_TURN_MS, take_turn, .context = &keeper},
        error);
    /* The devices stay. A job may be blocked for minutes, and the next agent finishes its work. */
    if (r == 0)
        _exit(EXIT_SUCCESS);
    return r;
}

int main(int argc, char **argv)
{
    struct options options;

    return daemon_main(&agent_program, &options.config, argc, argv, run);
}
