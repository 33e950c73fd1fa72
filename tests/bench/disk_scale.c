/* What a disk pool with much data costs to start. Only the maps are written, into a sparse file.
 * Usage: disk-scale fill|start FILE
 * `fill` maps nearly all of the file in a scattered order, fills the journal, and dies. `start`
 * opens the pool, and prints the seconds that it took and the bytes of memory that it needed. */
#include <stdio.h>
#include <sys/resource.h>

#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"

enum {
    STRIDE = 1000003 /* a prime, so that it visits every cluster of a volume of whole TiB */
};

static struct disk *open_pool(const char *path)
{
    struct disk *disk = NULL;
    struct error error;

    if (disk_open(path, &(struct disk_open_options){.mode = DISK_SERVE}, &disk, &error) < 0) {
        fprintf(stderr, "%s: %s\n", path, error.text);
        exit(1);
    }
    return disk;
}

static void map_all(struct disk *disk, struct object *object, uint64_t clusters)
{
    LOCKED(&disk->lock);

    for (uint64_t i = 0; i < clusters; i++) {
        uint32_t cluster = space_take_cluster(&disk->space);

        tree_set_locked(disk, object, i * STRIDE % clusters,
                        (struct map_entry){cluster, .own_mask = UINT16_MAX}, 0);
        space_drop(&disk->space, cluster);
    }
}

/* The worst case: no checkpoint empties the journal, and all its blocks are full of records. */
static int fill_journal(struct disk *disk, struct ring *ring, struct object *object,
                        uint64_t clusters)
{
    enum journal_room room = JOURNAL_HAS_ROOM;
    int r = 0;

    for (uint64_t index = 0; r == 0 && room != JOURNAL_NEEDS_CHECKPOINT;) {
        pthread_mutex_lock(&disk->lock);
        disk->checkpoint.is_running = true;
        while (!(room = journal_room_locked(&disk->journal, record_bytes(RECORD_ENTRY), false))) {
            index = (index + STRIDE) % clusters;
            struct spot spot = tree_find(object, index);
            change_entry_locked(disk, object, index, tree_entry_locked(&spot, index));
        }
        pthread_mutex_unlock(&disk->lock);
        r = journal_commit(disk, ring);
    }
    return r;
}

static int fill(const char *path)
{
    struct error error;
    struct ring ring;
    int r =
        disk_format(path, &(struct disk_format_options){0}, &error) ?: blocking_ring_init(&ring);

    if (r < 0)
        return r;
    struct disk *disk = open_pool(path);
    uint64_t bytes = disk->device_bytes - disk->device_bytes % TIB;
    r = disk_create(disk, "volume", bytes, false);
    if (r < 0)
        return r;
    struct object *object = object_acquire(disk, "volume");
    map_all(disk, object, bytes / DISK_CLUSTER_BYTES);
    return checkpoint_run(disk, &ring)
               ?: fill_journal(disk, &ring, object, bytes / DISK_CLUSTER_BYTES);
}

static int start(const char *path)
{
    uint64_t began_ns = monotonic_ns();
    struct disk *disk = open_pool(path);
    double seconds = (double)(monotonic_ns() - began_ns) / NS_PER_SECOND;
    struct disk_usage usage;
    struct rusage resources;

    getrusage(RUSAGE_SELF, &resources);
    int r = disk_measure(disk, "volume", &usage);
    if (r == 0)
        printf("%f %ld %ju\n", seconds, resources.ru_maxrss * 1024, (uintmax_t)usage.data_bytes);
    return r;
}

int main(int count, char **arguments)
{
    int r = count != 3                          ? -EINVAL
            : strcmp(arguments[1], "fill") == 0 ? fill(arguments[2])
                                                : start(arguments[2]);

    if (r < 0)
        fprintf(stderr, "disk-scale: %s\n", strerror(-r));
    fflush(stdout);
    _exit(r < 0);
}
