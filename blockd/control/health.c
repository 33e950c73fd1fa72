#include "blockd/control/health.h"

#include "blockd/control/protocols.h"
#include "blockd/control/state/tenants.h"
#include "blockd/control/volumes/failures.h"
#include "common/index.h"
#include "common/log_limit.h"

/* An attachment has stalled if the store has had IO from it for STALL_MS without completing any. */
static bool is_stalled(struct attachment *attachment, uint64_t now_ms)
{
    uint64_t back = RELAXED_LOAD(&attachment->back_from_store);

    if (back == RELAXED_LOAD(&attachment->sent_to_store))
        attachment->stuck_since_ms = 0;
    else if (back != attachment->seen_back || !attachment->stuck_since_ms)
        attachment->stuck_since_ms = now_ms;
    attachment->seen_back = back;
    return attachment->stuck_since_ms && now_ms - attachment->stuck_since_ms >= STALL_MS;
}

struct round {
    struct node *node;
    bool has_stalled[MAX_POOLS];
};

static void check_volume(void *object, void *context)
{
    struct round *round = context;
    struct volume *volume = object;
    uint64_t now_ms = monotonic_ms();
    const char *subject = volume->tenant ? volume->tenant->id : "detached volumes";
    bool stalled = false;

    failure_store_locked(round->node, volume);
    list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
        stalled |= is_stalled(attachment, now_ms);
    if (stalled && !volume->is_stalled)
        log_warning_about(subject, "volume %s has stalled: %s", volume->id,
                          volume->store->is_held(volume->store)
                              ? "IO that an earlier berth-blockd began has not ended"
                              : "its pool does not answer");
    else if (!stalled && volume->is_stalled)
        log_info_about(subject, "volume %s goes on", volume->id);
    volume->is_stalled = stalled;
    round->has_stalled[volume->slot - round->node->pools] |= stalled;
}

/* A path that comes back may be on another card, so its card is tried anew. */
static enum port_fitness find_fitness(struct node *node, enum fabric fabric, size_t index)
{
    const struct listener_config *port = &node->advertised[fabric].paths[index];
    enum port_fitness known = node->advertised[fabric].fitness[index];

    if (!rtrs_server_is_up_at(node->transport, &port->address))
        return PORT_MISSING;
    if (known != PORT_MISSING && known != PORT_FAILING)
        return known;
    const struct port_verdict verdict = port_judge(fabric, port);
    if (verdict.fitness != known)
        port_log(&verdict);
    return verdict.fitness;
}

static void check_path(struct node *node, enum fabric fabric, size_t index)
{
    struct advertised *advertised = &node->advertised[fabric];
    const struct rtrs_address *address = &advertised->paths[index].address;
    enum port_fitness fitness = find_fitness(node, fabric, index);
    bool is_down = !port_serves(fitness);
    char text[RTRS_ADDRESS_TEXT_SIZE];
    NODE_LOCKED(node);

    if (is_down != advertised->is_down[index])
        log_message(is_down ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "the RDMA path %s is %s",
                    rtrs_address_format(text, address), is_down ? "down" : "up");
    advertised->is_down[index] = is_down;
    advertised->fitness[index] = fitness;
}

void health_check(struct node *node)
{
    struct round round = {.node = node};

    pthread_mutex_lock(&node->lock);
    index_for_each(&node->volumes, check_volume, &round);
    for (size_t i = 0; i < node->pool_count; i++)
        node->pools[i].has_stalled_io = round.has_stalled[i];
    pthread_mutex_unlock(&node->lock);
    for (enum fabric fabric = 0; fabric < FABRIC_COUNT; fabric++) {
        for (size_t i = 0; i < node->advertised[fabric].count; i++)
            check_path(node, fabric, i);
    }
    for (size_t i = 0; i < LISTENER_PROTOCOL_COUNT; i++) {
        if (listener_protocols[i]->check_health)
            listener_protocols[i]->check_health(node);
    }
}
