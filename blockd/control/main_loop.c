#include "blockd/control/main_loop.h"

#include <stdio.h>

#include "blockd/control/health.h"
#include "blockd/control/listen_cluster.h"
#include "blockd/control/protocols.h"
#include "blockd/control/state/metering.h"
#include "blockd/control/state/workers.h"
#include "common/daemon/daemon.h"
#include "common/index.h"

enum {
    METERING_MS = 10000
};

struct main_loop {
    struct node *node;
    uint64_t metered_ms;
};

struct volume_counts {
    unsigned volumes, stalled, failed;
};

static void count_volume(void *object, void *context)
{
    struct volume *volume = object;
    struct volume_counts *volume_counts = context;

    volume_counts->volumes++;
    volume_counts->stalled += volume->is_stalled;
    volume_counts->failed += atomic_load(&volume->failed);
}

static void describe_locked(struct node *node, char status[DAEMON_STATUS_SIZE])
{
    struct volume_counts volume_counts = {0};
    size_t paths = 0, paths_up = 0;

    index_for_each(&node->volumes, count_volume, &volume_counts);
    for (enum fabric fabric = 0; fabric < FABRIC_COUNT; fabric++) {
        for (size_t i = 0; i < node->advertised[fabric].count; i++, paths++)
            paths_up += !node->advertised[fabric].is_down[i];
    }
    for (size_t i = 0; i < node->options->nvme_tcp_listener_count; i++, paths++)
        paths_up += !atomic_load(&node->is_nvme_tcp_down[i]);
    snprintf(status, DAEMON_STATUS_SIZE,
             "Volumes in use: %u (%u stalled, %u failed); paths up: %zu of %zu",
             volume_counts.volumes, volume_counts.stalled, volume_counts.failed, paths_up, paths);
}

static void run_periodic_work(void *context, char status[DAEMON_STATUS_SIZE])
{
    struct main_loop *main_loop = context;

    health_check(main_loop->node);
    cluster_listen_if_joined(main_loop->node);
    NODE_LOCKED(main_loop->node);
    if (monotonic_ms() - main_loop->metered_ms >= METERING_MS) {
        metering_store_locked(main_loop->node, NULL);
        main_loop->metered_ms = monotonic_ms();
    }
    workers_measure_locked(main_loop->node);
    describe_locked(main_loop->node, status);
}

static uint64_t ping_worker(void *worker)
{
    return mailbox_ping(&((struct worker *)worker)->ring.mailbox);
}

static uint64_t ping_transport(void *server)
{
    return rtrs_server_knock(server);
}

static uint64_t ping_sockets(void *server)
{
    return mailbox_ping(&((struct socket_server *)server)->mailbox);
}

int main_loop_run(struct node *node, struct configuration *config, struct error *error)
{
    struct main_loop main_loop = {node, monotonic_ms()};
    struct thread_probe probes[MAX_WORKERS + 1 + LISTENER_PROTOCOL_COUNT];
    size_t count = 0;

    for (size_t i = 0; i < node->worker_count; i++)
        probes[count++] =
            (struct thread_probe){"a worker", ping_worker, &node->workers[i], WORKER_THREAD_NAME};
    probes[count++] =
        (struct thread_probe){"the RDMA thread", ping_transport, node->transport, NULL};
    for (size_t i = 0; i < LISTENER_PROTOCOL_COUNT; i++) {
        struct socket_server *sockets = sockets_of_protocol(node, i);
        if (sockets)
            probes[count++] = (struct thread_probe){listener_protocols[i]->thread_title,
                                                    ping_sockets, sockets, NULL};
    }
    return daemon_loop(&(struct daemon_loop){config, HEALTH_CHECK_MS, run_periodic_work, &main_loop,
                                             probes, count},
                       error);
}
