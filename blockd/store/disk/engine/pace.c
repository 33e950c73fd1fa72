#include "blockd/store/disk/engine/state.h"

enum {
    /* What one object may add while a checkpoint runs, for each block of the journal. */
    PAGES_PER_BLOCK = 2,
    RECORDS_PER_BLOCK = 16,

    CHURN_MIN_CLUSTERS = 16,
    PART_OF_SPARE_FOR_CHURN = 16,
};

static struct churn count_pending_locked(const struct disk *disk, const struct pace *pace)
{
    struct churn sum = {0};

    for (const struct churn *churn = pace->churns; churn < pace->churns + 2; churn++) {
        if (!reclaim_has_ended_locked(&disk->reclaimer, churn->round)) {
            sum.taken += churn->taken;
            sum.retired += churn->retired;
        }
    }
    return sum;
}

void pace_count_locked(struct disk *disk, struct pace *pace, uint64_t pages, int64_t taken,
                       int64_t retired)
{
    uint64_t round = disk->reclaimer.rounds_begun + 1;
    struct churn *churn = &pace->churns[round % 2];

    if (pace->generation != disk->checkpoint.generation)
        pace->pages = pace->records = 0;
    pace->generation = disk->checkpoint.generation;
    pace->pages += pages;
    pace->records++;

    if (churn->round != round)
        *churn = (struct churn){.round = round};
    churn->taken += count_pending_locked(disk, pace).retired ? taken : 0;
    churn->retired += retired;
}

bool pace_outruns_checkpoint_locked(const struct disk *disk, const struct pace *pace)
{
    uint64_t blocks = disk->journal.block_count;

    return disk->checkpoint.is_running && pace->generation == disk->checkpoint.generation &&
           (pace->pages >= blocks * PAGES_PER_BLOCK || pace->records >= blocks * RECORDS_PER_BLOCK);
}

/* A large discard alone does not count, and neither do many new clusters alone. */
bool pace_outruns_freeing_locked(const struct disk *disk, const struct pace *pace)
{
    struct churn pending = count_pending_locked(disk, pace);

    return MIN(pending.taken, pending.retired) >
           MAX(space_spare_clusters(&disk->space) / PART_OF_SPARE_FOR_CHURN, CHURN_MIN_CLUSTERS);
}
