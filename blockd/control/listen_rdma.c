#include "blockd/control/listen_rdma.h"

#include <string.h>
#include <sys/resource.h>

#include "common/log.h"
#include "common/units.h"
#include "transport/verbs.h"

static int explain_memlock(const struct options *options, struct error *error)
{
    char needed[SIZE_TEXT_SIZE], allowed[SIZE_TEXT_SIZE];
    struct rlimit limit;

    format_size(needed, rtrs_path_resources(&options->geometry, 1).pinned_bytes);
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return error_set(error, -ENOMEM, "there is too little memory to pin %s for a path", needed);
    return error_set(
        error, -ENOMEM,
        "each path pins at least %s, and the memlock limit is %s; raise it with 'ulimit -l "
        "unlimited' or, in a systemd unit, LimitMEMLOCK=infinity",
        needed, format_size(allowed, limit.rlim_cur));
}

static int explain(const struct options *options, const struct rtrs_address *address, int status,
                   struct error *error)
{
    if (status == -EADDRNOTAVAIL && address->socket.ss_family == AF_IB)
        return error_set(error, status,
                         "no InfiniBand port has that GID; take one from 'ibv_devinfo -v' or, over "
                         "RoCE, use an IP address");
    switch (status) {
    case -ENODEV:
        return error_set(error, status,
                         "this machine has no RDMA device; load its driver and rdma_ucm, or make a "
                         "software one with 'rdma link add rxe0 type rxe netdev INTERFACE'");
    case -EADDRNOTAVAIL:
        return error_set(error, status,
                         "no RDMA device has that address; use the address of an interface that "
                         "'rdma link show' lists (loopback does not work)");
    case -EADDRINUSE:
        return error_set(
            error, status,
            "the port is taken; stop the server that has it, which may be the kernel's "
            "rnbd_server or nvmet_rdma module, or choose another port");
    case -ENOMEM:
        return explain_memlock(options, error);
    default:
        return error_set(error, status, "%s", strerror(-status));
    }
}

/* The client names a path by its addresses alone, so two ports of one address would collide. */
static void advertise(struct advertised *advertised, const struct listener_config *path,
                      enum port_fitness fitness)
{
    char text[RTRS_ADDRESS_TEXT_SIZE], other[RTRS_ADDRESS_TEXT_SIZE];

    rtrs_address_format(text, &path->address);
    for (size_t i = 0; i < advertised->count; i++) {
        if (strcmp(text, rtrs_address_format(other, &advertised->paths[i].address)) == 0)
            return;
    }
    if (advertised->count == MAX_ADVERTISED_PATHS)
        return;
    advertised->fitness[advertised->count] = fitness;
    advertised->paths[advertised->count++] = *path;
}

/* A port that cannot serve the protocol is left out, since one bad path would fail every map. A
 * card that fails may recover, so it gets a path, which is down until then. */
static int bind_and_advertise(struct node *node, enum fabric fabric, rdma_listener_add *add,
                              size_t index)
{
    const struct listener_config *listener = &node->options->listeners[fabric][index];
    struct listener_config ports[MAX_PORTS_PER_LISTENER];
    int r = add(node, listener, true);
    bool is_unfit = r == -EOPNOTSUPP || r == -EIO;
    int count = r < 0 && !is_unfit ? r : ports_of_listener(listener, ports);

    node->advertised[fabric].is_unfit[index] = is_unfit;
    for (int i = 0; i < count; i++) {
        const struct port_verdict verdict = port_judge(fabric, &ports[i]);
        port_log(&verdict);
        if (r != -EOPNOTSUPP && verdict.fitness != PORT_UNFIT)
            advertise(&node->advertised[fabric], &ports[i], verdict.fitness);
    }
    if (r == -EIO && count > 0)
        return add(node, listener, false);
    return count ? MIN(count, 0) : -EADDRNOTAVAIL;
}

static int describe_failure(const struct options *options, const struct rtrs_address *address,
                            int status, struct error *error)
{
    char text[RTRS_ADDRESS_TEXT_SIZE];

    explain(options, address, status, error);
    return error_set(error, status, "cannot listen for RDMA on %s, port %u: %s",
                     rtrs_address_format(text, address), rtrs_address_port(address), error->text);
}

/* A card that is missing, or has no memory for queues, must not keep the node from serving over
 * another card. A memlock limit that is too low fails all fit cards, and so stops the start. */
int rdma_open_listeners(struct node *node, enum fabric fabric, rdma_listener_add *add,
                        struct error *error)
{
    const struct options *options = node->options;
    size_t count = options->listener_counts[fabric], missing = 0;
    const struct rtrs_address *short_of_memory = NULL;
    bool listens = false;

    for (size_t i = 0; i < count; i++) {
        const struct listener_config *listener = &options->listeners[fabric][i];
        int r = bind_and_advertise(node, fabric, add, i);
        listens |= r == 0 && !node->advertised[fabric].is_unfit[i];
        if (r == -ENOMEM)
            short_of_memory = &listener->address;
        if (r < 0)
            describe_failure(options, &listener->address, r, error);
        if ((r == -EADDRNOTAVAIL || r == -ENOMEM) && ++missing < count &&
            !address_is_wildcard(&listener->address)) {
            log_warning("%s; going on without it for now", error->text);
            advertise(&node->advertised[fabric], listener, PORT_MISSING);
            r = add(node, listener, false);
        }
        if (r < 0)
            return r;
    }
    if (short_of_memory && !listens)
        return describe_failure(options, short_of_memory, -ENOMEM, error);
    return 0;
}
