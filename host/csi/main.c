#include <errno.h>
#include <stdio.h>

#include "common/daemon/daemon.h"
#include "common/log.h"
#include "host/csi/methods.h"
#include "host/csi/node/embedded_agent.h"

static void tick(void *context, char status[DAEMON_STATUS_SIZE])
{
    struct reconciler *reconciler = context;

    if (reconciler)
        embedded_agent_tick(reconciler, status, DAEMON_STATUS_SIZE);
    else
        snprintf(status, DAEMON_STATUS_SIZE, "Serving");
}

static int prepare_node(struct reconciler *reconciler, const struct csi_options *options,
                        struct error *error)
{
    if (geteuid() != 0)
        return error_set(error, -EPERM, "only root can map and mount devices, so --node needs it");
    daemon_prepare_for_io();
    embedded_agent_init(reconciler, &options->agent);
    return 0;
}

static int run(void *context, struct error *error)
{
    static struct reconciler reconciler;
    static struct plugin plugin;
    struct csi_options *options = context;
    struct reconciler *node = options->agent.host ? &reconciler : NULL;
    struct grpc_server *server;
    int r = node ? prepare_node(node, options, error) : 0;

    plugin_init(&plugin, options);
    if (r == 0)
        r = grpc_server_start(options->socket_path, methods_serve, &plugin, &server, error);
    if (r < 0)
        return r;
    log_info("serving CSI on %s", options->socket_path);
    r = daemon_loop(
        &(struct daemon_loop){&options->agent.config, RECONCILER_TICK_MS, tick, .context = node},
        error);
    bool is_idle = grpc_server_stop(server) && (!node || reconciler_stop(node));
    /* Leave mounts and devices as they are, and do not wait for calls or jobs. Those may be blocked
     * for minutes, and the orchestrator's repeat finishes their work. */
    if (r == 0 && !is_idle)
        _exit(EXIT_SUCCESS);
    return r;
}

int main(int argc, char **argv)
{
    struct csi_options options;

    return daemon_main(&csi_program, &options.agent.config, argc, argv, run);
}
