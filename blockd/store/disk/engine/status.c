/* The pool's health and size. */
#include <stdio.h>

#include "blockd/store/disk/engine/end_mark.h"
#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"
#include "common/hex.h"
#include "common/log.h"
#include "quota/space_floor.h"

enum {
    /* Discards of shared data may take this much more memory than writes. */
    PART_FOR_DISCARDS = 16
};

void disk_fail_locked(struct disk *disk, int status, const char *what)
{
    if (disk->failure)
        return;
    list_for_each (struct object_store, store, &disk->watched_stores, watch_link)
        store->watcher->on_loss(store->watcher, status);
    /* To a client, ENOSPC would mean that the pool works again once it has room. */
    disk->failure = status == -ENOSPC ? -EIO : status;
    task_wake_all(&disk->stalled);
    if (disk->is_open && !disk->is_closing)
        log_error("the disk pool in %s has stopped: %s: %s; mend the disk, and restart the node",
                  disk->path, what,
                  status == STORE_DAMAGED ? "it is cut short or removed" : strerror(-status));
}

void disk_fail(struct disk *disk, int status, const char *what)
{
    LOCKED(&disk->lock);

    disk_fail_locked(disk, status, what);
}

/* A write beyond the end of a truncated file would fill the gap with zeros. The pool never writes
 * to the last bytes of its file, so its own writes cannot hide the truncation. */
void disk_check_length(struct disk *disk)
{
    if (!disk->device.is_file || !disk->is_writable)
        return;
    uint64_t now_ns = coarse_ns();
    if (RELAXED_LOAD(&disk->length_checked_ns) == now_ns)
        return;
    if (device_is_cut_short(&disk->device, disk->device_bytes))
        disk_fail(disk, STORE_DAMAGED, "cannot use its file");
    disk->length_checked_ns = now_ns;
}

int disk_measure_device(struct disk *disk)
{
    struct device_size size;
    uint64_t old_bytes = disk->device_bytes;
    int r = device_measure(&disk->device, &size);

    if (r == -ESTALE || (r == 0 && cluster_end_for(size.bytes) < cluster_end_for(old_bytes)))
        disk_fail(disk, r = STORE_DAMAGED, "cannot use its device");
    if (r < 0)
        return r;
    LOCKED(&disk->lock);
    struct space *space = &disk->space;
    int64_t backed = size.room_below_bytes / DISK_CLUSTER_BYTES;
    disk->device_bytes = MAX(disk->device_bytes, size.bytes);
    if (disk->marked_end && disk_has_grown_locked(disk))
        checkpoint_request_locked(disk);
    disk->is_sparse |= size.is_sparse;
    space->unbacked_clusters = size.is_sparse ? MAX(space->free_clusters - backed, 0) : 0;
    return 0;
}

/* Pools leave each other memory as tenants leave each other space. It may be negative. */
static int64_t count_nodes_left_locked(const struct disk *disk)
{
    uint64_t used = nodes_in_memory;

    return disk->node_limit - used - (open_disks > 1 ? space_to_leave(disk->node_count) : 0);
}

int64_t disk_spare_clusters_locked(const struct disk *disk)
{
    int64_t spare = space_spare_clusters(&disk->space), nodes_left = count_nodes_left_locked(disk);

    if (nodes_left <= -(int64_t)(disk->node_limit / PART_FOR_DISCARDS))
        return MIN(spare, -space_slack_clusters(&disk->space));
    return nodes_left <= 0 ? MIN(spare, 0) : spare;
}

static uint32_t current_end(struct disk *disk)
{
    LOCKED(&disk->lock);

    return disk->marked_end;
}

/* If the pool has grown meanwhile, the old mark may have been overwritten. */
static int check_end_mark(struct disk *disk)
{
    alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES];
    uint32_t end = current_end(disk);
    int r = 0;

    for (unsigned copy = 0; copy < COPIES; copy++) {
        ssize_t bytes = pread(disk->device.fd, block, BLOCK_BYTES, end_mark_offset(end, copy));

        if (bytes == BLOCK_BYTES && end_mark_is_sound(disk, end, block))
            return 0;
        r = bytes < 0 ? store_device_error(-errno) : r;
    }
    if (r == 0 && current_end(disk) == end)
        disk_fail(disk, STORE_DAMAGED, "cannot find its end");
    return r;
}

void disk_probe(struct disk *disk)
{
    disk->probe_failure = disk_measure_device(disk) ?: check_end_mark(disk);
}

static void format_uuid(char text[DISK_UUID_SIZE], const uint8_t uuid[UUID_BYTES])
{
    char hex[2 * UUID_BYTES + 1];

    hex_encode(hex, uuid, UUID_BYTES);
    snprintf(text, DISK_UUID_SIZE, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16,
             hex + 20);
}

void disk_describe(struct disk *disk, struct disk_status *status)
{
    const struct space *space = &disk->space;
    LOCKED(&disk->lock);
    int64_t total = (int64_t)space->end - space->first - space_slack_clusters(space);
    uint64_t nodes_left = MAX(count_nodes_left_locked(disk), 0);

    *status = (struct disk_status){
        .version = FORMAT_VERSION,
        .fd = disk->device.fd,
        .sector_bytes = disk->device.true_sector_bytes,
        .is_direct = disk->device.is_direct,
        .is_sparse = disk->is_sparse,
        .total_bytes = MAX(total, 0) * DISK_CLUSTER_BYTES,
        .free_bytes = MAX(disk_spare_clusters_locked(disk), 0) * DISK_CLUSTER_BYTES,
        .is_freeing =
            space->end < cluster_end_for(disk->device_bytes) ||
            !list_is_empty(&disk->folder.objects) ||
            !reclaim_has_ended_locked(&disk->reclaimer, reclaim_round_locked(&disk->reclaimer)),
        .failure = disk->failure ?: disk->probe_failure,
    };
    status->node_weight_bytes = MAX(status->total_bytes / disk->node_limit, DISK_PAGE_BYTES);
    if (status->node_weight_bytes > DISK_PAGE_BYTES)
        status->unmappable_bytes =
            status->free_bytes - MIN(nodes_left * status->node_weight_bytes, status->free_bytes);
    format_uuid(status->uuid, disk->uuid);
}
