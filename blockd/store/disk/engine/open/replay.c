/* Applies the journal to the checkpoint. The journal ends at the first block that neither copy has.
 * Each block names the start of its batch, and a batch is written only once all before it is
 * durable. So a later block tells whether the missing block was torn by a crash, or has been
 * damaged. */
#include <inttypes.h>

#include "blockd/store/disk/engine/open/opening.h"

#define NONE UINT64_MAX

struct replay {
    struct opening *opening;
    struct disk *disk;
    uint64_t end;          /* the first block that is missing */
    uint64_t last_batch;   /* where the newest batch that was seen starts */
    uint64_t first_single; /* the first block that only one copy has */
    struct stack strays;   /* blocks after the end that a later replay might take */
};

static bool has_block(const struct replay *replay, size_t pair, unsigned copy, uint64_t sequence)
{
    const struct stored_header *header = opening_block(replay->opening, pair, copy);

    return replay->opening->reads[pair][copy].task.status == 0 &&
           le64toh(header->place) == sequence &&
           header_is_sound(header, MAGIC_JOURNAL, replay->disk->uuid, BLOCK_BYTES);
}

static int refuse_unless_salvaging(struct replay *replay, const char *fault, uint64_t sequence)
{
    struct opening *opening = replay->opening;

    if (opening->options->mode == DISK_SALVAGE) {
        opening_report(opening,
                       "block %" PRIu64 " of the journal %s, so all later changes are lost",
                       sequence, fault);
        return 0;
    }
    return error_set(opening->error, -EUCLEAN,
                     "block %" PRIu64
                     " of its journal %s; `berthctl pool extract --salvage` can copy "
                     "its volumes out as they were before that block",
                     sequence, fault);
}

static int apply_block(struct replay *replay, const struct stored_header *block, uint64_t sequence)
{
    if (records_apply_locked(replay->disk, (const void *)(block + 1),
                             le32toh(block->length) - sizeof(*block)))
        return 0;
    replay->end = sequence;
    return replay->disk->failure
               ? 0
               : refuse_unless_salvaging(replay, "has an invalid record", sequence);
}

static int note_end(struct replay *replay, uint64_t sequence, int read_failure)
{
    replay->end = sequence;
    if (!read_failure)
        return 0;
    if (!opening_gives_up_unreadable(replay->opening))
        return error_set(replay->opening->error, read_failure,
                         "cannot read block %" PRIu64 " of its journal: %s; if the disk does not "
                         "recover, `berthctl pool check --repair` goes on without it",
                         sequence, strerror(-read_failure));
    opening_report(replay->opening,
                   "block %" PRIu64 " of the journal cannot be read, so the last "
                   "changes may be lost",
                   sequence);
    return 0;
}

static int take_block(struct replay *replay, size_t pair, uint64_t sequence)
{
    struct opening *opening = replay->opening;
    bool has_first = has_block(replay, pair, 0, sequence),
         has_second = has_block(replay, pair, 1, sequence);
    const struct stored_header *block = opening_block(opening, pair, !has_first);
    int read_failure = opening->reads[pair][0].task.status ?: opening->reads[pair][1].task.status;
    bool is_there = has_first || has_second;
    int r = replay->end == NONE && !is_there ? note_end(replay, sequence, read_failure) : 0;

    if (is_there)
        replay->last_batch = MAX(replay->last_batch, le64toh(block->generation));
    if (replay->end != NONE) {
        bool is_stray = is_there || (read_failure && sequence < replay->end + BATCH_MAX_BLOCKS);

        if (r == 0 && is_stray && stack_push(&replay->strays, sequence) < 0)
            return error_set(opening->error, -ENOMEM, "out of memory");
        return r;
    }
    /* The pool is about to rely on this block, so it needs both copies. */
    if (has_first != has_second) {
        replay->first_single = MIN(replay->first_single, sequence);
        r = opening_mend(opening, block,
                         journal_offset(replay->disk->journal.block_count, sequence, has_first),
                         BLOCK_BYTES);
    }
    return r ?: apply_block(replay, block, sequence);
}

static int take_some(struct replay *replay, uint64_t first, size_t count)
{
    struct opening *opening = replay->opening;
    int r = 0;

    for (unsigned copy = 0; copy < COPIES; copy++) {
        for (size_t i = 0; i < count; i++) {
            opening->reads[i][copy] = metadata_transfer(
                TRANSFER_READ, opening_block(opening, i, copy),
                journal_offset(replay->disk->journal.block_count, first + i, copy), BLOCK_BYTES);
            transfer_begin(replay->disk, &opening->ring, &opening->reads[i][copy]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (unsigned copy = 0; copy < COPIES; copy++)
            task_wait(&opening->reads[i][copy].task);
        r = r ?: take_block(replay, i, first + i);
    }
    return r;
}

/* What is left of a torn batch would otherwise join the blocks that are written next. */
static int erase_strays(struct replay *replay)
{
    void *zeros = memset(opening_block(replay->opening, 0, 0), 0, BLOCK_BYTES);
    int r = 0;

    for (size_t i = 0; i < replay->strays.count; i++) {
        for (unsigned copy = 0; r == 0 && copy < COPIES; copy++)
            r = opening_mend(
                replay->opening, zeros,
                journal_offset(replay->disk->journal.block_count, replay->strays.items[i], copy),
                BLOCK_BYTES);
    }
    return r;
}

int replay_journal(struct opening *opening)
{
    struct replay replay = {opening, opening->disk, .end = NONE, .first_single = NONE};
    struct journal *journal = &opening->disk->journal;
    int r = 0;

    for (uint32_t done = 0; r == 0 && done < journal->block_count; done += PAIRS_AT_ONCE)
        r = take_some(&replay, journal->start + done,
                      MIN(journal->block_count - done, PAIRS_AT_ONCE));
    journal->commits.done = journal->open = MIN(replay.end, journal->start + journal->block_count);
    if (r == 0 && replay.last_batch > replay.end)
        r = refuse_unless_salvaging(&replay, "is damaged in both copies", replay.end);
    if (r == 0 && replay.first_single < replay.last_batch)
        opening_report(opening,
                       "one of the two copies of the journal is damaged, from block %" PRIu64,
                       replay.first_single);
    r = r ?: erase_strays(&replay);
    stack_done(&replay.strays);
    return r;
}
