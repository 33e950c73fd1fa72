#include "blockd/control/state/workers.h"

#include <string.h>

#include "blockd/cpu_list.h"
#include "common/log.h"
#include "common/os/cpus.h"
#include "transport/locality.h"

enum {
    DEFAULT_MAX_WORKERS = 8
};

static int move_this_thread(const cpu_set_t *cpus)
{
    const cpu_set_t present = cpus_of_thread(pthread_self());

    return CPU_EQUAL(&present, cpus) ? 0
                                     : -pthread_setaffinity_np(pthread_self(), sizeof(*cpus), cpus);
}

/* The allowed CPUs of the nodes that the cards are on. A session has paths over all cards and only
 * one worker, so with cards on two nodes, neither node suits a worker better. */
static cpu_set_t find_near_cpus(const struct node *node, const cpu_set_t *allowed)
{
    cpu_set_t near;

    CPU_ZERO(&near);
    for (enum fabric fabric = 0; fabric < FABRIC_COUNT; fabric++) {
        for (size_t i = 0; i < node->advertised[fabric].count; i++) {
            int numa_node = address_numa_node(&node->advertised[fabric].paths[i].address);
            const cpu_set_t of_card = numa_node_cpus(numa_node);

            if (numa_node == NO_NUMA_NODE)
                return *allowed;
            CPU_OR(&near, &near, &of_card);
        }
    }
    CPU_AND(&near, &near, allowed);
    return CPU_COUNT(&near) ? near : *allowed;
}

static void return_to(cpu_set_t *cpus)
{
    move_this_thread(cpus);
}

/* Threads inherit their CPUs, so this puts the caller near the cards while it starts them. Returns
 * where it was. One CPU would be too few for io_uring's helpers, and would keep workers from
 * polling. */
static cpu_set_t move_near_cards(const struct node *node)
{
    const cpu_set_t before = cpus_of_thread(pthread_self());
    int r = CPU_COUNT(&node->near_cpus) > 1 ? move_this_thread(&node->near_cpus) : 0;

    if (r < 0)
        log_warning("cannot move threads near the RDMA cards: %s", strerror(-r));
    return before;
}

static int start_threads(struct node *node, size_t count, struct error *error)
{
    AUTO(return_to) cpu_set_t before = move_near_cards(node);

    node->workers = calloc(count, sizeof(*node->workers));
    if (!node->workers)
        return error_set(error, -ENOMEM, "out of memory");
    for (; node->worker_count < count; node->worker_count++) {
        int r = worker_start(&node->workers[node->worker_count], &node->throttle, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The workers take the CPUs in turn. */
static int pin_workers(struct node *node, const cpu_set_t *cpus, struct error *error)
{
    int cpu = -1;

    for (size_t i = 0; i < node->worker_count; i++) {
        do
            cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, cpus));
        int r = worker_pin(&node->workers[i], cpu);
        if (r < 0)
            return error_set(error, r, "cannot pin a worker to CPU %d: %s", cpu,
                             r == -EINVAL ? "it is offline, or outside this service's cpuset"
                                          : strerror(-r));
    }
    return 0;
}

int workers_start(struct node *node, struct error *error)
{
    const cpu_set_t allowed = cpus_of_thread(pthread_self());
    const struct options *options = node->options;
    char text[CPU_LIST_SIZE];

    node->near_cpus = find_near_cpus(node, &allowed);
    if (options->worker_count > (uint64_t)CPU_COUNT(&node->near_cpus))
        node->near_cpus = allowed;
    size_t near_count = (size_t)CPU_COUNT(&node->near_cpus) ?: usable_cpus();
    int r =
        start_threads(node, options->worker_count ?: MIN(near_count, DEFAULT_MAX_WORKERS), error);
    if (r < 0 || CPU_COUNT(&options->worker_cpus))
        return r ?: pin_workers(node, &options->worker_cpus, error);
    if (CPU_EQUAL(&node->near_cpus, &allowed))
        return 0;
    log_info("the workers run on CPUs %s, near the RDMA cards",
             cpu_list_format(text, &node->near_cpus));
    if (near_count == 1 && pin_workers(node, &node->near_cpus, error) < 0)
        log_warning("%s", error->text);
    return 0;
}

int workers_start_transport(struct node *node)
{
    AUTO(return_to) cpu_set_t before = move_near_cards(node);

    return rtrs_server_start(node->transport);
}

void workers_measure_locked(struct node *node)
{
    for (size_t i = 0; i < node->worker_count; i++)
        load_sample(&node->workers[i].load, monotonic_ns());
}

struct worker *workers_choose_locked(struct node *node)
{
    struct load *loads[MAX_WORKERS];

    for (size_t i = 0; i < node->worker_count; i++)
        loads[i] = &node->workers[i].load;
    return &node->workers[load_choose(loads, node->worker_count)];
}

static json_t *describe_locked(struct worker *worker)
{
    const cpu_set_t cpus = cpus_of_thread(worker->thread);
    char text[CPU_LIST_SIZE];

    return json_pack("{si sI si ss}", "load_percent", (int)(100 * worker->load.measured + 0.5),
                     "busy_us", (json_int_t)(RELAXED_LOAD(&worker->load.busy_ns) / NS_PER_US),
                     "sessions", (int)worker->load.sessions, "cpus", cpu_list_format(text, &cpus));
}

json_t *workers_describe(struct node *node)
{
    json_auto_t *workers = json_array();
    NODE_LOCKED(node);

    for (size_t i = 0; i < node->worker_count; i++) {
        if (json_array_append_new(workers, describe_locked(&node->workers[i])) < 0)
            return NULL;
    }
    return json_incref(workers);
}
