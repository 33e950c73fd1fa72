#include <grp.h>
#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>

#include "blockd/control/health.h"
#include "blockd/control/listen_cluster.h"
#include "blockd/control/main_loop.h"
#include "blockd/control/protocols.h"
#include "blockd/control/rdma_ports.h"
#include "blockd/control/rpc/routes.h"
#include "common/daemon/daemon.h"
#include "common/http/server.h"
#include "common/log.h"
#include "common/os/resource_limit.h"
#include "model/node_protocol.h"

enum {
    /* Stopping waits this long for in-flight IO. Acknowledged writes are safe even if it times
     * out. */
    STOP_TIMEOUT_SECONDS = 60,
};

/* Before any thread starts, so that all of them inherit it. */
static void prepare_process(void)
{
    raise_to_hard_limit(RLIMIT_MEMLOCK);
    raise_to_hard_limit(RLIMIT_NOFILE);
    /* Lets libibverbs free the objects of a device that has been removed. */
    setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
    signal(SIGXFSZ, SIG_IGN);
    daemon_prepare_for_io();
    /* librdmacm 44 sorts its devices by the low 32 bits of their addresses. If they are allocated
     * from the heaps of different threads, removing one device can make the library lose another
     * permanently. */
    mallopt(M_ARENA_MAX, 1);
}

static void announce(const struct node *node)
{
    size_t count = 0;

    for (size_t i = 0; i < LISTENER_PROTOCOL_COUNT; i++)
        count += listener_protocols[i]->log_listeners(node);
    if (!count)
        log_warning("without --rdma, --nvme-rdma, --nvme-tcp or --nbd, volumes can be created but "
                    "not attached");
}

static int share_socket(const struct options *options, struct error *error)
{
    const char *path = options->control_socket;
    const struct group *group = options->socket_group ? getgrnam(options->socket_group) : NULL;

    if (group && (chown(path, -1, group->gr_gid) < 0 || chmod(path, 0660) < 0))
        return error_set(error, -errno, "cannot give %s to the group %s: %m; is this user in it?",
                         path, group->gr_name);
    return 0;
}

static int serve(struct node *node, struct options *options, struct error *error)
{
    const struct http_server_config config = {
        .address.socket_path = options->control_socket,
        .handle = rpc_handle,
        .context = node,
        .takes_request_ids = true,
        .body_max_bytes = MOVE_CHUNK_MAX_BYTES,
    };
    struct http_server *control = NULL;

    health_check(node);
    int r = http_server_start(&config, &control, error) ?: share_socket(options, error);
    if (r == 0) {
        cluster_listen_if_joined(node);
        announce(node);
        r = main_loop_run(node, &options->config, error);
    }
    alarm(STOP_TIMEOUT_SECONDS);
    http_server_stop(control);
    cluster_stop_listening(node);
    return r;
}

static int run(void *context, struct error *error)
{
    struct options *options = context;
    static struct node node; /* a thread that is stuck in a pool outlives this call */

    prepare_process();
    if (configuration_has(&options->config, "check-devices"))
        return ports_print_verdicts(options, error);
    int r = (options->restore_file ? node_restore : node_start)(&node, options, error);
    if (r == 0 && options->restore_file)
        log_info("restored the node's keys; start it, and run `berthctl backup adopt`");
    else if (r == 0)
        r = serve(&node, options, error);
    node_stop(&node);
    return r;
}

int main(int argc, char **argv)
{
    struct options options;

    return daemon_main(&blockd_program, &options.config, argc, argv, run);
}
