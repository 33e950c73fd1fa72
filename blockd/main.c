#include <sys/resource.h>

#include "blockd/control/node.h"
#include "blockd/control/routes.h"
#include "common/daemon.h"
#include "common/http_server.h"
#include "common/log.h"

enum {
    EXIT_USAGE = 2,
    /* Stopping waits for IO under way. Acknowledged writes are safe even if that is cut short. */
    STOP_TIMEOUT_SECONDS = 60,
    METERING_MS = 10000,
};

static void raise_to_hard_limit(int resource)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

/* Before any thread starts, so that all of them inherit it. */
static void prepare_process(sigset_t *stop_signals)
{
    raise_to_hard_limit(RLIMIT_MEMLOCK);
    raise_to_hard_limit(RLIMIT_NOFILE);
    /* Lets libibverbs free the objects of a device that has been removed. */
    setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
    signal(SIGXFSZ, SIG_IGN);
    *stop_signals = daemon_prepare_for_io();
}

static void announce(const struct node *node)
{
    const struct options *options = node->options;
    char text[RTRS_ADDRESS_TEXT_SIZE], endpoint[ENDPOINT_TEXT_SIZE];

    for (size_t i = 0; i < options->listener_count; i++) {
        const struct listener_config *listener = &options->listeners[i];
        log_info("serving RNBD on %s, port %u, with %s keys",
                 rtrs_address_format(text, &listener->address),
                 rtrs_address_port(&listener->address), keys_name(listener->keys));
    }
    for (size_t i = 0; i < options->nbd_listener_count; i++) {
        const struct nbd_listener_config *listener = &options->nbd_listeners[i];
        log_info("serving NBD on %s, with TLS %s",
                 listener->address.socket_path
                     ?: endpoint_format(endpoint, &listener->address.endpoint),
                 tls_name(listener->tls_required));
    }
    if (!options->listener_count && !options->nbd_listener_count)
        log_warning("without --rdma or --nbd, volumes can be created but not attached");
}

static void supervise(struct node *node, const sigset_t *stop_signals)
{
    const struct timespec pause = timespec_from_ms(HEALTH_CHECK_MS);
    uint64_t metered_ms = monotonic_ms();

    while (sigtimedwait(stop_signals, NULL, &pause) < 0) {
        health_check(node);
        if (monotonic_ms() - metered_ms >= METERING_MS) {
            NODE_LOCKED(node);
            metering_store(node, NULL);
            metered_ms = monotonic_ms();
        }
    }
}

static int serve(struct node *node, const sigset_t *stop_signals, struct error *error)
{
    const struct http_server_config config = {
        .address.socket_path = node->options->control_socket,
        .handle = control_handle,
        .context = node,
        .takes_request_ids = true,
    };
    struct http_server *control;

    health_check(node);
    int r = http_server_start(&config, &control, error);
    if (r < 0)
        return r;
    announce(node);
    supervise(node, stop_signals);
    alarm(STOP_TIMEOUT_SECONDS);
    http_server_stop(control);
    return 0;
}

int main(int argc, char **argv)
{
    struct options options;
    struct error error;
    struct node node;
    sigset_t stop_signals;
    int r = options_parse(argc, argv, &options, &error);

    if (r < 0)
        log_error("%s", error.text);
    if (r)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

    prepare_process(&stop_signals);
    r = (options.restore_file ? node_restore : node_start)(&node, &options, &error);
    if (r == 0 && options.restore_file)
        log_info("restored the node's keys; start it, and run `berthctl backup adopt`");
    else if (r == 0)
        r = serve(&node, &stop_signals, &error);
    if (r < 0)
        log_error("%s", error.text);
    node_stop(&node);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
