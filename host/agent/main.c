#include <errno.h>

#include "common/daemon/daemon.h"
#include "host/agent/reconciler.h"
#include "host/linux/run_state.h"

/* The lock is held until the process ends. */
static int lock_host(struct error *error)
{
    if (geteuid() != 0)
        return error_set(error, -EPERM, "only root can map devices");
    return run_state_become_agent(error);
}

/* This includes the multipath devices that berthctl, an earlier agent or the CSI driver has
 * made. */
static json_t *list_all_local(UNUSED const struct options *options)
{
    return run_state_list(NOTE_MULTIPATH, NULL);
}

static const struct reconciler_source whole_host = {api_list_host_attachments, list_all_local,
                                                    .needs_multipath = false};

static void tick(void *reconciler, char status[DAEMON_STATUS_SIZE])
{
    reconciler_tick(reconciler);
    reconciler_describe(reconciler, status, DAEMON_STATUS_SIZE);
}

static int run(void *context, struct error *error)
{
    static char machine_name[HOST_NAME_MAX + 1];
    struct options *options = context;
    struct reconciler reconciler;

    gethostname(machine_name, sizeof(machine_name));
    options->host = options->host ?: machine_name;
    daemon_prepare_for_io();
    int r = lock_host(error);
    if (r < 0)
        return r;
    reconciler_init(&reconciler, options, &whole_host);
    r = daemon_loop(
        &(struct daemon_loop){&options->config, RECONCILER_TICK_MS, tick, .context = &reconciler},
        error);
    /* Leave the devices mapped, and do not wait for jobs. A job may be blocked for minutes, and the
     * next agent finishes its work. */
    if (r == 0)
        _exit(EXIT_SUCCESS);
    return r;
}

int main(int argc, char **argv)
{
    struct options options;

    return daemon_main(&agent_program, &options.config, argc, argv, run);
}
