#include <sys/mman.h>

#include "blockd/store/disk/engine/end_mark.h"
#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"
#include "common/os/pages.h"

enum {
    PAGES_AT_ONCE = 128,
    /* A checkpoint is due at so many changed pages for each block of the journal, so that it ends
     * long before the journal is full. */
    DUE_PAGES_PER_BLOCK = 4,
    BUFFER_BYTES = SUPERBLOCK_BYTES + PAGES_AT_ONCE * BLOCK_BYTES,
    NO_ROOM_PAUSE_MS = 100,
    PAGES_FREED_AT_ONCE = 4096,
};

static void leave_image_locked(struct disk *disk, struct node *node)
{
    void *image = malloc(BLOCK_BYTES);

    if (image && stack_push(&disk->checkpoint.images, (uintptr_t)image) == 0) {
        page_encode_locked(disk, node, image);
        return;
    }
    free(image);
    disk_fail_locked(disk, -ENOMEM, "cannot take a checkpoint");
}

void checkpoint_forget_locked(struct disk *disk, struct node *node)
{
    struct checkpoint *checkpoint = &disk->checkpoint;

    if (node->generation == checkpoint->generation)
        disk->space.unplaced_pages--;
    else if (!list_is_empty(&node->link))
        leave_image_locked(disk, node);
    list_remove(&node->link);
    if (!node->page)
        return;
    if (stack_push(&checkpoint->superseded, node->page) < 0)
        disk_fail_locked(disk, -ENOMEM, "cannot take a checkpoint");
    disk->space.superseded_pages++;
    node->page = 0;
}

void checkpoint_touch_locked(struct disk *disk, struct node *node)
{
    if (node->generation == disk->checkpoint.generation)
        return;
    checkpoint_forget_locked(disk, node);
    node->generation = disk->checkpoint.generation;
    list_append(&disk->checkpoint.changed, &node->link);
    disk->space.unplaced_pages++;
    if (++disk->checkpoint.changed_count == disk->journal.block_count * DUE_PAGES_PER_BLOCK)
        checkpoint_request_locked(disk);
}

/* What a running checkpoint knows. */
struct run {
    struct disk *disk;
    struct ring *ring;
    struct stored_superblock *superblock;
    size_t directory_pages;
    uint64_t generation, journal_start;
    uint32_t cluster_end;
    bool grows;
    struct stack superseded;
};

static void begin(struct run *run)
{
    struct disk *disk = run->disk;
    struct checkpoint *checkpoint = &disk->checkpoint;
    LOCKED(&disk->lock);

    checkpoint->is_requested = false;
    checkpoint->is_running = true;
    checkpoint->changed_count = 0;
    run->generation = checkpoint->generation++;
    run->journal_start = journal_cut_locked(&disk->journal);
    run->grows = disk_has_grown_locked(disk);
    run->cluster_end = run->grows ? cluster_end_for(disk->device_bytes) : disk->marked_end;
    run->superseded = stack_take(&checkpoint->superseded);
    list_move_all(&checkpoint->unwritten, &checkpoint->changed);
    run->directory_pages = directory_page_count(&disk->directory);
    for (size_t i = 0; i < run->directory_pages; i++)
        run->superblock->directory[i] = pointer_encode_locked(disk, disk->directory.pages[i]);
}

static bool take_page(struct disk *disk, void *block)
{
    struct checkpoint *checkpoint = &disk->checkpoint;
    LOCKED(&disk->lock);
    struct node *node = list_first(&checkpoint->placed, struct node, link)
                            ?: list_first(&checkpoint->unwritten, struct node, link);

    if (checkpoint->images.count) {
        void *image = (void *)(uintptr_t)stack_pop(&checkpoint->images);

        memcpy(block, image, BLOCK_BYTES);
        free(image);
        return true;
    }
    if (node) {
        page_encode_locked(disk, node, block);
        list_remove(&node->link);
    }
    return node;
}

static void note_room(struct disk *disk, bool lacks_room)
{
    LOCKED(&disk->lock);

    if (lacks_room != disk->checkpoint.lacks_room)
        task_wake_all(&disk->stalled);
    disk->checkpoint.lacks_room = lacks_room;
}

/* Under a sparse file, the filesystem may be full for a while. */
static int write_patiently(struct run *run, const struct transfer *writes, size_t count)
{
    struct transfer transfers[PAGES_AT_ONCE * COPIES];
    struct disk *disk = run->disk;

    for (;;) {
        memcpy(transfers, writes, count * sizeof(*writes));
        int r = transfer_run_all(disk, run->ring, transfers, count);
        bool waits = r == -ENOSPC && !disk->failure && disk->checkpoint.thread.ring == run->ring &&
                     !disk->is_closing;
        note_room(disk, waits);
        if (!waits)
            return r;
        task_sleep(run->ring, NO_ROOM_PAUSE_MS * NS_PER_MS);
    }
}

/* Pages that follow each other share their writes. Returns the new count of writes. */
static size_t add_writes(struct transfer *writes, size_t count, void *block)
{
    uint64_t page = le64toh(((struct stored_header *)block)->place);
    bool follows = count && writes[count - COPIES].offset + writes[count - COPIES].bytes ==
                                page_offset(page, 0);

    for (unsigned copy = 0; copy < COPIES; copy++) {
        if (follows)
            writes[count - COPIES + copy].bytes += BLOCK_BYTES;
        else
            writes[count + copy] =
                metadata_transfer(TRANSFER_WRITE, block, page_offset(page, copy), BLOCK_BYTES);
    }
    return follows ? count : count + COPIES;
}

static int write_pages(struct run *run)
{
    struct transfer writes[PAGES_AT_ONCE * COPIES];
    uint8_t *buffer = run->disk->checkpoint.buffer + SUPERBLOCK_BYTES;
    size_t count;
    int r;

    run->disk->checkpoint.has_cached_pages = true;
    do {
        count = 0;
        for (size_t i = 0; i < PAGES_AT_ONCE && take_page(run->disk, buffer + i * BLOCK_BYTES); i++)
            count = add_writes(writes, count, buffer + i * BLOCK_BYTES);
        r = write_patiently(run, writes, count);
    } while (r == 0 && count);
    r = r ?: flush_run(run->disk, run->ring);
    run->disk->checkpoint.has_cached_pages = false;
    return r;
}

static int write_end_mark(struct run *run)
{
    struct transfer writes[COPIES];

    end_mark_prepare(run->disk, run->cluster_end, run->disk->checkpoint.buffer + SUPERBLOCK_BYTES,
                     writes);
    return write_patiently(run, writes, run->grows ? COPIES : 0);
}

/* One after the other, so that a power cut tears at most one. */
static int write_superblocks(struct run *run)
{
    struct stored_superblock *superblock = run->superblock;
    uint32_t length = sizeof(*superblock) + run->directory_pages * sizeof(struct stored_pointer);
    int r = 0;

    superblock->version = htole32(FORMAT_VERSION);
    superblock->journal_blocks = htole32(run->disk->journal.block_count);
    superblock->journal_start = htole64(run->journal_start);
    superblock->cluster_end = htole64(run->cluster_end);
    header_seal(&superblock->header, MAGIC_SUPERBLOCK, run->disk->uuid, length, 0, run->generation);
    for (unsigned copy = 0; r == 0 && copy < COPIES; copy++) {
        struct transfer write =
            metadata_transfer(TRANSFER_DURABLE_WRITE, superblock, superblock_offset(copy),
                              roundup(length, BLOCK_BYTES));
        r = write_patiently(run, &write, 1);
    }
    return r;
}

/* Returns whether any are left. */
static bool free_some_pages(struct run *run)
{
    struct space *space = &run->disk->space;
    LOCKED(&run->disk->lock);

    for (size_t i = 0; i < PAGES_FREED_AT_ONCE && run->superseded.count; i++) {
        space_mark_page(space, stack_pop(&run->superseded), false);
        space->superseded_pages--;
    }
    return run->superseded.count;
}

/* Returns whether it has to grow further. */
static bool grow_a_little(struct run *run)
{
    struct space *space = &run->disk->space;
    LOCKED(&run->disk->lock);
    uint64_t end = MIN((uint64_t)MAX(space->end, space->first) + CHUNK_CLUSTERS, run->cluster_end);

    run->disk->marked_end = run->cluster_end;
    if (space_grow(space, end) < 0)
        disk_fail_locked(run->disk, -ENOMEM, "cannot grow");
    return space->end < run->cluster_end && !run->disk->failure;
}

/* Only now that neither superblock leads to the earlier checkpoint can its pages and its part of
 * the journal be reused. */
static void end(struct run *run)
{
    struct disk *disk = run->disk;

    while (free_some_pages(run))
        task_sleep(run->ring, LOCK_PAUSE_NS);
    while (run->grows && grow_a_little(run))
        task_sleep(run->ring, LOCK_PAUSE_NS);
    LOCKED(&disk->lock);
    disk->journal.start = run->journal_start;
    disk->checkpoint.is_running = false;
    task_wake_all(&disk->stalled);
}

int checkpoint_run(struct disk *disk, struct ring *ring)
{
    struct run run = {disk, ring, .superblock = (void *)disk->checkpoint.buffer};

    begin(&run);
    int r = write_end_mark(&run) ?: write_pages(&run) ?: write_superblocks(&run);
    if (r == 0)
        end(&run);
    else
        disk_fail(disk, r, "cannot write a checkpoint");
    stack_done(&run.superseded);
    return r;
}

void checkpoint_request_locked(struct disk *disk)
{
    if (!disk->checkpoint.is_requested)
        background_wake_locked(&disk->checkpoint.thread);
    disk->checkpoint.is_requested = true;
}

static int64_t run_if_requested(struct disk *disk, struct ring *ring)
{
    pthread_mutex_lock(&disk->lock);
    bool is_due = disk->checkpoint.is_requested && !disk->failure;
    pthread_mutex_unlock(&disk->lock);
    if (!is_due)
        return RING_FOREVER;
    checkpoint_run(disk, ring);
    return 0;
}

int checkpoint_init(struct disk *disk)
{
    struct checkpoint *checkpoint = &disk->checkpoint;

    *checkpoint = (struct checkpoint){
        .generation = 1,
        .thread = {disk, "berth-saver", .work = run_if_requested},
        .buffer = pages_map(BUFFER_BYTES),
    };
    list_init(&checkpoint->changed);
    list_init(&checkpoint->unwritten);
    list_init(&checkpoint->placed);
    return checkpoint->buffer ? 0 : -ENOMEM;
}

void checkpoint_abandon_locked(struct checkpoint *checkpoint)
{
    list_move_all(&checkpoint->unwritten, &checkpoint->placed);
    list_for_each (struct node, node, &checkpoint->unwritten, link)
        list_remove(&node->link);
    while (checkpoint->images.count)
        free((void *)(uintptr_t)stack_pop(&checkpoint->images));
}

void checkpoint_done(struct checkpoint *checkpoint)
{
    stack_done(&checkpoint->images);
    stack_done(&checkpoint->superseded);
    if (checkpoint->buffer)
        munmap(checkpoint->buffer, BUFFER_BYTES);
}
