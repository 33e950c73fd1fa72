#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"

enum {
    GATHER_MS = 20,
    POLL_NS = 1000 * 1000,
    DROPS_AT_ONCE = 2048,
    PUNCH_MAX_CLUSTERS = 256,
    IS_CLUSTER = 1, /* the low bit of a retired item, which otherwise points to a node */
};

#define ONE_DEFERRAL (UINT64_C(1) << 32)

static void push_locked(struct disk *disk, struct stack *items, uint64_t item)
{
    if (stack_push(items, item) < 0)
        disk_fail_locked(disk, -ENOMEM, "cannot free space");
}

static void retire_locked(struct disk *disk, uint64_t item)
{
    struct reclaimer *reclaimer = &disk->reclaimer;

    if (!reclaimer->retired.count) {
        reclaimer->due_ns = monotonic_ns() + GATHER_MS * NS_PER_MS;
        background_wake_locked(&reclaimer->thread);
    }
    push_locked(disk, &reclaimer->retired, item);
}

static uint64_t cluster_item(uint32_t cluster)
{
    return (uint64_t)cluster << 1 | IS_CLUSTER;
}

void retire_cluster_locked(struct disk *disk, uint32_t cluster)
{
    if (cluster)
        retire_locked(disk, cluster_item(cluster));
}

void retire_node_locked(struct disk *disk, struct node *node)
{
    retire_locked(disk, (uintptr_t)node);
    disk->reclaimer.has_retired_node = true;
}

void retire_root_locked(struct disk *disk, struct node *root, uint32_t family)
{
    retire_node_locked(disk, root);
    push_locked(disk, &disk->reclaimer.families, family + (TOP_LEVEL + 1) * ONE_DEFERRAL);
}

/* What a freed node has referred to can be dropped at once, since nothing could reach it that way.
 */
static void drop_node_locked(struct disk *disk, struct node *node, struct stack *items)
{
    if (--node->references > 0)
        return;
    for (unsigned i = 0; i < FANOUT; i++) {
        struct map_entry entry = node->level == 0 ? leaf_entry(node, i) : (struct map_entry){0};

        if (entry.own)
            push_locked(disk, items, cluster_item(entry.own));
        if (entry.base)
            push_locked(disk, items, cluster_item(entry.base));
        if (node->level > 0 && node->children[i])
            push_locked(disk, items, (uintptr_t)node->children[i]);
    }
    node_free_locked(disk, node);
}

/* Clusters that would become free go to `to_punch` instead, unless that is NULL. */
static void drop_some_locked(struct disk *disk, struct stack *items, struct stack *to_punch)
{
    for (unsigned work = 0; work < DROPS_AT_ONCE && items->count; work++) {
        uint64_t item = stack_pop(items);

        if (!(item & IS_CLUSTER)) {
            drop_node_locked(disk, (struct node *)(uintptr_t)item, items);
            work += FANOUT / 8;
        } else if (to_punch && space_references(&disk->space, item >> 1) == 1) {
            push_locked(disk, to_punch, item >> 1);
        } else {
            space_drop(&disk->space, item >> 1);
        }
    }
}

void reclaim_now_locked(struct disk *disk)
{
    while (disk->reclaimer.retired.count)
        drop_some_locked(disk, &disk->reclaimer.retired, NULL);
    stack_done(&disk->reclaimer.families);
}

/* Gives the space of a sparse file back. If that fails, the file merely stays larger. */
static void punch(struct disk *disk, struct ring *ring, struct stack *clusters)
{
    stack_sort(clusters);
    for (size_t i = 0, count; i < clusters->count; i += count) {
        uint64_t first = clusters->items[i];

        for (count = 1; count < PUNCH_MAX_CLUSTERS && i + count < clusters->count &&
                        clusters->items[i + count] == first + count;)
            count++;
        transfer_run(disk, ring,
                     (struct transfer){.offset = first * DISK_CLUSTER_BYTES,
                                       .bytes = count * DISK_CLUSTER_BYTES,
                                       .kind = TRANSFER_PUNCH});
    }
    pthread_mutex_lock(&disk->lock);
    while (clusters->count)
        space_drop(&disk->space, stack_pop(clusters));
    pthread_mutex_unlock(&disk->lock);
    disk_measure_device(disk);
}

static void drop_all(struct disk *disk, struct ring *ring, struct stack *items)
{
    AUTO(stack_done) struct stack to_punch = {0};

    while (items->count) {
        pthread_mutex_lock(&disk->lock);
        drop_some_locked(disk, items, disk->is_sparse && !disk->is_closing ? &to_punch : NULL);
        task_wake_all(&disk->stalled);
        pthread_mutex_unlock(&disk->lock);
        if (to_punch.count)
            punch(disk, ring, &to_punch);
        else if (items->count && !disk->is_closing)
            task_sleep(ring, LOCK_PAUSE_NS);
    }
}

/* A write that came before the deleted object was dropped has copied a node, whose children look
 * shared until the next round. That can happen once for each level. */
static void survey_when_settled(struct disk *disk, struct stack *families)
{
    size_t due = 0;

    pthread_mutex_lock(&disk->lock);
    for (size_t i = 0; i < families->count; i++) {
        uint64_t item = families->items[i];

        if (disk->reclaimer.has_retired_node && item >= ONE_DEFERRAL)
            push_locked(disk, &disk->reclaimer.families, item - ONE_DEFERRAL);
        else
            families->items[due++] = item % ONE_DEFERRAL;
    }
    pthread_mutex_unlock(&disk->lock);
    families->count = due;
    if (due) {
        stack_sort(families);
        survey_families(disk, families);
    }
}

/* If the journal cannot be committed the pool has failed, and nothing is written any more. */
static int64_t run_round_if_due(struct disk *disk, struct ring *ring)
{
    struct reclaimer *reclaimer = &disk->reclaimer;

    pthread_mutex_lock(&disk->lock);
    int64_t due_ns = reclaimer->retired.count ? reclaimer->due_ns : RING_FOREVER;
    if (due_ns > (int64_t)monotonic_ns()) {
        pthread_mutex_unlock(&disk->lock);
        return due_ns;
    }
    AUTO(stack_done) struct stack items = stack_take(&reclaimer->retired);
    AUTO(stack_done) struct stack families = stack_take(&reclaimer->families);
    reclaimer->has_retired_node = false;
    reclaimer->rounds_begun++;
    pthread_mutex_unlock(&disk->lock);

    journal_commit(disk, ring);
    readers_await(&disk->readers, ring, POLL_NS);
    drop_all(disk, ring, &items);
    survey_when_settled(disk, &families);

    LOCKED(&disk->lock);
    reclaimer->rounds_ended++;
    task_wake_all(&disk->stalled);
    return 0;
}

void reclaim_hurry_locked(struct disk *disk)
{
    if (disk->reclaimer.due_ns)
        background_wake_locked(&disk->reclaimer.thread);
    disk->reclaimer.due_ns = 0;
}

void reclaimer_init(struct disk *disk)
{
    disk->reclaimer.thread = (struct background){disk, "berth-reclaimer", .work = run_round_if_due};
}

void disk_await_freeing(struct disk *disk, uint64_t deadline_ms)
{
    struct ring ring;

    if (!disk->is_writable || blocking_ring_init(&ring) < 0)
        return;
    pthread_mutex_lock(&disk->lock);
    uint64_t round = reclaim_round_locked(&disk->reclaimer);
    reclaim_hurry_locked(disk);
    while (!reclaim_has_ended_locked(&disk->reclaimer, round) && !disk->failure &&
           monotonic_ms() < deadline_ms) {
        pthread_mutex_unlock(&disk->lock);
        task_sleep(&ring, POLL_NS);
        pthread_mutex_lock(&disk->lock);
    }
    pthread_mutex_unlock(&disk->lock);
    ring_destroy(&ring);
}
