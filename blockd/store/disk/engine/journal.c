#include <sys/mman.h>

#include "blockd/store/disk/engine/state.h"
#include "common/os/pages.h"

enum {
    RECORDS_BYTES = BLOCK_BYTES - sizeof(struct stored_header),
    STAGED_BYTES = BATCH_MAX_BLOCKS * BLOCK_BYTES,
    PART_FOR_FREEING = 8,
};

static struct stored_header *staged_block(const struct journal *journal, uint64_t sequence)
{
    return (void *)(journal->staged + sequence % BATCH_MAX_BLOCKS * BLOCK_BYTES);
}

enum journal_room journal_room_locked(const struct journal *journal, size_t bytes, bool frees)
{
    uint64_t block = journal->open + (journal->open_bytes + bytes > RECORDS_BYTES);
    uint32_t usable = journal->block_count - (frees ? 0 : journal->block_count / PART_FOR_FREEING);

    assert(bytes <= RECORDS_BYTES);
    if (block - journal->start >= usable)
        return JOURNAL_NEEDS_CHECKPOINT;
    return block - journal->commits.done >= BATCH_MAX_BLOCKS ? JOURNAL_NEEDS_COMMIT
                                                             : JOURNAL_HAS_ROOM;
}

uint64_t journal_cut_locked(struct journal *journal)
{
    if (journal->open_bytes)
        staged_block(journal, journal->open++)->length =
            htole32(sizeof(struct stored_header) + journal->open_bytes);
    journal->open_bytes = 0;
    return journal->open;
}

void journal_append_locked(struct journal *journal, const void *records, size_t bytes)
{
    assert(journal_room_locked(journal, bytes, true) == JOURNAL_HAS_ROOM);
    if (journal->open_bytes + bytes > RECORDS_BYTES)
        journal_cut_locked(journal);
    memcpy((char *)(staged_block(journal, journal->open) + 1) + journal->open_bytes, records,
           bytes);
    journal->open_bytes += bytes;
}

static uint64_t next_multiple(uint64_t number, uint64_t unit)
{
    return number - number % unit + unit;
}

/* A batch is contiguous, both in memory and in the ring. */
static void seal_batch(struct disk *disk)
{
    struct journal *journal = &disk->journal;
    LOCKED(&disk->lock);
    uint64_t first = journal->commits.done, end = journal_cut_locked(journal);

    end = MIN(end, next_multiple(first, BATCH_MAX_BLOCKS));
    end = MIN(end, next_multiple(first, journal->block_count));
    for (uint64_t sequence = first; sequence < end; sequence++) {
        struct stored_header *block = staged_block(journal, sequence);

        header_seal(block, MAGIC_JOURNAL, disk->uuid, le32toh(block->length), sequence, first);
    }
    for (unsigned copy = 0; copy < COPIES; copy++) {
        journal->copies[copy].data = staged_block(journal, first);
        journal->copies[copy].offset = journal_offset(journal->block_count, first, copy);
        journal->copies[copy].bytes = (end - first) * BLOCK_BYTES;
    }
    journal->batch_end = end;
    if (journal->open - journal->start >= journal->block_count / 2 && !disk->checkpoint.is_running)
        checkpoint_request_locked(disk);
}

/* The batch is sealed as late as possible, so that it takes in all that the worker does in this
 * round of its loop. */
static void prepare_first_copy(struct ring_op *op, struct io_uring_sqe *entry)
{
    seal_batch(CONTAINER_OF(op, struct transfer, task.op)->disk);
    transfer_prepare(op, entry);
}

static void copy_written(struct task *task)
{
    struct disk *disk = CONTAINER_OF(task, struct transfer, task)->disk;

    if (task->status < 0)
        disk_fail(disk, task->status, "cannot write the journal");
    if (--disk->journal.copies_under_way == 0)
        batcher_end_round(&disk->journal.commits, task->ring, disk->journal.batch_end);
}

static void begin_batch_locked(struct disk *disk, struct ring *ring)
{
    struct journal *journal = &disk->journal;

    journal->copies_under_way = COPIES;
    for (unsigned copy = 0; copy < COPIES; copy++) {
        journal->copies[copy] = (struct transfer){{.ring = ring, .resume = copy_written},
                                                  disk,
                                                  .kind = TRANSFER_DURABLE_WRITE,
                                                  .retries = METADATA_RETRIES};
        transfer_start_last(&journal->copies[copy], copy ? transfer_prepare : prepare_first_copy);
    }
}

int journal_commit(struct disk *disk, struct ring *ring)
{
    struct task task;

    pthread_mutex_lock(&disk->lock);
    bool waits = batcher_wait_locked(&disk->journal.commits, task_for_waiting(&task, ring),
                                     journal_ticket_locked(&disk->journal));
    pthread_mutex_unlock(&disk->lock);
    return waits ? task_wait(&task) : task.status;
}

int journal_init(struct disk *disk)
{
    batcher_init(&disk->journal.commits, disk, begin_batch_locked);
    disk->journal.staged = pages_map(STAGED_BYTES);
    return disk->journal.staged ? 0 : -ENOMEM;
}

void journal_done(struct journal *journal)
{
    if (journal->staged)
        munmap(journal->staged, STAGED_BYTES);
}
