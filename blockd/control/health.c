/* Noticing paths that are down and volumes that have stalled, and remembering those that have
 * failed. */
#include <poll.h>

#include "blockd/control/node.h"
#include "common/index.h"
#include "common/log.h"

enum {
    STALL_MS = 5000
};

void health_record_failure(struct node *node, struct volume *volume)
{
    if (!atomic_load(&volume->lost_writes) || volume->is_failure_recorded)
        return;
    volume->is_failure_recorded =
        sql_run(node->db, "UPDATE volumes SET has_failed = 1 WHERE id = $1",
                SQL_TEXT(volume->id)) == 0;
    /* If even the database's reserve is of no use, the client is better told than kept waiting. */
    atomic_store(&volume->failed, true);
}

int health_clear_failure(struct node *node, const struct change *change)
{
    int r = volume_require_detached(node, change);
    NODE_LOCKED(node);
    struct volume *volume = index_find(&node->volumes, change->id);

    if (r == 0 && volume && volume->users)
        return problem_set(change->problem, 503, "busy", "The volume is still being closed.");
    if (r == 0)
        r = sql_run(node->db, "UPDATE volumes SET has_failed = 0 WHERE id = $1",
                    SQL_TEXT(change->id));
    if (r == 0 && volume) {
        index_remove(&node->volumes, volume);
        free(volume);
    }
    return r;
}

/* The store has had IO of it for a while, and has finished none. */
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
    bool stalled = false;

    health_record_failure(round->node, volume);
    list_for_each (struct attachment, attachment, &volume->attachments, volume_link)
        stalled |= is_stalled(attachment, now_ms);
    if (stalled && !volume->is_stalled)
        log_warning("volume %s has stalled: %s", volume->id,
                    volume->store->is_held(volume->store)
                        ? "IO that an earlier berth-blockd began has not ended"
                        : "its pool does not answer");
    else if (!stalled && volume->is_stalled)
        log_info("volume %s goes on", volume->id);
    volume->is_stalled = stalled;
    round->has_stalled[volume->slot - round->node->pools] |= stalled;
}

static void check_path(struct node *node, struct advertised *advertised, size_t index)
{
    const struct rtrs_address *address = &advertised->paths[index].address;
    bool is_down = !rtrs_server_is_up_at(node->transport, address);
    char text[RTRS_ADDRESS_TEXT_SIZE];
    NODE_LOCKED(node);

    if (is_down != advertised->is_down[index])
        log_message(is_down ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "the RDMA path %s is %s",
                    rtrs_address_format(text, address), is_down ? "down" : "up");
    advertised->is_down[index] = is_down;
}

void health_check(struct node *node)
{
    struct round round = {.node = node};

    pthread_mutex_lock(&node->lock);
    index_for_each(&node->volumes, check_volume, &round);
    for (size_t i = 0; i < node->pool_count; i++)
        node->pools[i].has_stalled = round.has_stalled[i];
    pthread_mutex_unlock(&node->lock);
    for (enum fabric fabric = 0; fabric < FABRIC_COUNT; fabric++) {
        for (size_t i = 0; i < node->advertised[fabric].count; i++)
            check_path(node, &node->advertised[fabric], i);
    }
}

static void record(void *volume, void *node)
{
    health_record_failure(node, volume);
}

/* It has a thread of its own, since failures also come while the node stops. */
static void *recorder_thread(void *argument)
{
    struct node *node = argument;

    pthread_setname_np(pthread_self(), "berth-recorder");
    for (bool is_last = false; !is_last;) {
        poll(&(struct pollfd){node->alarm.fd, POLLIN, 0}, 1, -1);
        mailbox_open_all(&node->alarm);
        NODE_LOCKED(node);
        index_for_each(&node->volumes, record, node);
        is_last = !node->is_recording;
    }
    return NULL;
}

int health_start(struct node *node)
{
    int r = mailbox_init(&node->alarm);
    NODE_LOCKED(node);

    if (r == 0)
        r = -pthread_create(&node->recorder, NULL, recorder_thread, node);
    node->is_recording = r == 0;
    return r;
}

void health_sync(struct volume *volume)
{
    bool has_cache = volume->store && volume->write_back && !atomic_load(&volume->failed);
    int r = has_cache ? volume->store->sync(volume->store) : 0;

    if (r < 0)
        volume_fail(volume, r);
}

static void sync_volume(void *volume, UNUSED void *context)
{
    health_sync(volume);
}

void health_stop(struct node *node)
{
    if (!node->is_recording)
        return;
    index_for_each(&node->volumes, sync_volume, NULL);
    pthread_mutex_lock(&node->lock);
    node->is_recording = false;
    mailbox_wake(&node->alarm);
    pthread_mutex_unlock(&node->lock);
    pthread_join(node->recorder, NULL);
    mailbox_destroy(&node->alarm);
    pool_history_note_stop(node);
}
