/* Opens and closes a pool. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include "blockd/store/disk/engine/io/piece.h"
#include "blockd/store/disk/engine/open/opening.h"
#include "common/os/pages.h"

enum {
    PART_OF_MEMORY_FOR_MAPS = 2
};

void opening_report(const struct opening *opening, const char *format, ...)
{
    char finding[sizeof(struct error)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(finding, sizeof(finding), format, arguments);
    va_end(arguments);
    if (opening->options->report)
        opening->options->report(finding, opening->options->context);
}

int opening_mend(struct opening *opening, const void *data, uint64_t offset, uint32_t bytes)
{
    if (!opening->disk->is_writable)
        return 0;
    int r = transfer_run(opening->disk, &opening->ring,
                         metadata_transfer(TRANSFER_DURABLE_WRITE, (void *)data, offset, bytes));
    return r < 0 ? error_set(opening->error, r, "cannot write to it: %s", strerror(-r)) : 0;
}

static int init_parts(struct disk *disk, const char *path)
{
    disk->names_lock = disk->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    list_init(&disk->stalled);
    list_init(&disk->watched_stores);
    flusher_init(disk);
    reclaimer_init(disk);
    folder_init(disk);
    disk->node_limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) /
                       PART_OF_MEMORY_FOR_MAPS / sizeof(struct node);
    disk->path = strdup(path);
    disk->stocks = pages_map(LANES * sizeof(*disk->stocks));
    return checkpoint_init(disk) ?: journal_init(disk) ?: bounces_init(&disk->bounces)
           ?: directory_init(&disk->directory) ?: disk->path && disk->stocks ? 0 : -ENOMEM;
}

atomic_uint open_disks;

int disk_new(const char *path, bool writes, struct disk **out, struct error *error)
{
    struct disk *disk = pages_map(sizeof(*disk));

    if (!disk)
        return error_set(error, -ENOMEM, "out of memory");
    open_disks++;
    disk->is_writable = writes;
    int initialised = init_parts(disk, path), r = device_open(&disk->device, path, writes, error);
    if (r == 0 && initialised < 0)
        r = error_set(error, initialised, "out of memory");
    if (r < 0)
        disk_close(disk);
    else
        *out = disk;
    return r;
}

static void take_stock_of_objects(struct opening *opening)
{
    struct disk *disk = opening->disk;

    for (size_t page = 0; page < DIRECTORY_PAGES; page++) {
        for (size_t i = 0; disk->directory.pages[page] && i < PAGE_OBJECTS; i++) {
            struct object *object = disk->directory.pages[page]->objects[i];

            if (!object)
                continue;
            object->is_damaged = object->root && object->root->has_damage;
            if (object->is_damaged)
                opening_report(opening, "%s is damaged: a part of its map is lost", object->name);
            else if (object->thick)
                object_reserve_all_locked(disk, object);
        }
    }
    survey_families(disk, NULL);
}

/* A killed process may have left writes in a cache. They must not be relied on and then lost. */
static int flush_first(struct opening *opening)
{
    int r = opening->disk->is_writable ? flush_run(opening->disk, &opening->ring) : 0;

    return r < 0 ? error_set(opening->error, -EIO, "cannot flush it: %s", strerror(-r)) : 0;
}

/* The clusters of a lost page are about to be reused, so that page must never be believed again. */
static int store_losses(struct opening *opening)
{
    int r = opening->has_new_losses && opening->disk->is_writable
                ? checkpoint_run(opening->disk, &opening->ring)
                : 0;

    return r < 0 ? error_set(opening->error, r, "cannot write to it: %s", strerror(-r)) : 0;
}

static int load(struct opening *opening)
{
    struct disk *disk = opening->disk;
    int r = flush_first(opening) ?: load_superblock(opening) ?: load_checkpoint(opening) ?: replay_journal(opening);

    if (r < 0)
        return r;
    if (disk->failure)
        return error_set(opening->error, disk->failure, "cannot load it: %s",
                         strerror(-disk->failure));
    if (disk->space.conflicts && opening->options->mode != DISK_SALVAGE)
        return error_set(opening->error, -EUCLEAN,
                         "its maps take some of their own pages for data");
    take_stock_of_objects(opening);
    disk_measure_device(disk);
    return store_losses(opening);
}

static int load_with_ring(struct disk *disk, const struct disk_open_options *options,
                          struct error *error)
{
    struct opening opening = {disk, options, .error = error};
    int r = blocking_ring_init(&opening.ring);

    if (r < 0)
        return error_set(error, r, "cannot set up io_uring: %s", strerror(-r));
    opening.buffer = pages_map(OPENING_BUFFER_BYTES);
    r = opening.buffer ? load(&opening) : error_set(error, -ENOMEM, "out of memory");
    if (opening.buffer)
        munmap(opening.buffer, OPENING_BUFFER_BYTES);
    ring_destroy(&opening.ring);
    return r;
}

static int start_threads(struct disk *disk, struct error *error)
{
    int r = background_start(&disk->checkpoint.thread) ?: background_start(&disk->reclaimer.thread) ?: background_start(&disk->folder.thread);

    return r < 0 ? error_set(error, r, "cannot start its threads: %s", strerror(-r)) : 0;
}

int disk_open(const char *path, const struct disk_open_options *options, struct disk **out,
              struct error *error)
{
    struct disk *disk = NULL;
    int r =
        disk_new(path, options->mode == DISK_SERVE || options->mode == DISK_REPAIR, &disk, error);

    if (r != 0)
        return r;
    disk->queue = options->queue;
    r = load_with_ring(disk, options, error);
    disk->is_open = r == 0;
    if (r == 0 && disk->is_writable)
        r = start_threads(disk, error);
    if (r < 0)
        disk_close(disk);
    else
        *out = disk;
    return r;
}

/* This only shortens the next start, so it may fail. */
static void take_last_checkpoint(struct disk *disk)
{
    struct ring ring;

    if (!disk->is_open || !disk->is_writable || disk->failure ||
        list_is_empty(&disk->checkpoint.changed) || blocking_ring_init(&ring) < 0)
        return;
    checkpoint_run(disk, &ring);
    ring_destroy(&ring);
}

void disk_close(struct disk *disk)
{
    if (!disk)
        return;
    disk->is_closing = true;
    background_join(&disk->folder.thread);
    background_join(&disk->reclaimer.thread);
    background_join(&disk->checkpoint.thread);
    take_last_checkpoint(disk);

    checkpoint_abandon_locked(&disk->checkpoint);
    folder_done_locked(&disk->folder);
    directory_clear_locked(disk);
    reclaim_now_locked(disk);
    stack_done(&disk->reclaimer.retired);
    checkpoint_done(&disk->checkpoint);
    journal_done(&disk->journal);
    bounces_done(&disk->bounces);
    space_done(&disk->space);
    device_close(&disk->device);
    if (disk->stocks)
        munmap(disk->stocks, LANES * sizeof(*disk->stocks));
    free(disk->path);
    munmap(disk, sizeof(*disk));
    open_disks--;
}
