/* One seed's trial: a pool on the simulated drive, and the objects that the model says it has. */
#pragma once

#include "tests/disk/drive.h"
#include "tests/disk/model.h"
#include "tests/disk/world.h"

enum {
    SUBJECTS = 8,
    THICK_SITES_MAX = 4,
    LOOKS_MAX = 64,
};

/* A change that has failed or was cut off leaves a doubt, which the next recovery settles. */
enum doubt {
    NO_DOUBT,
    MAY_EXIST,
    MAY_HAVE_GROWN,
    MAY_HAVE_REPLACED, /* it may have been renamed to its `partner` */
};

struct subject {
    char name[DISK_NAME_SIZE];
    bool exists, thick, is_snapshot, is_damaged;
    bool is_busy;  /* a change of the directory is using it */
    bool is_fixed; /* if not, it is a share that nobody has read yet */
    bool takes_io;
    enum doubt doubt;
    struct subject *partner; /* also the next of a group, all of which exist or none */
    unsigned grown_sites;
    uint32_t shared_at;

    struct store *store;
    unsigned ios_under_way;
    uint32_t looks[LOOKS_MAX]; /* when each read or share that is under way began, or 0 */
    struct contents contents;
};

struct trial {
    struct disk *disk;
    bool is_stopping;
    struct subject subjects[SUBJECTS];

    /* The seed's taste. */
    unsigned depth, write_back_odds, favourite_site, favourite_odds, pause_us;
    unsigned sector_odds, early_block_odds;
    bool may_lose_pages;

    unsigned answers_left; /* if not 0, the power is cut right after so many more changes of data */
};

extern struct trial trial;

/* How often each thing has happened in all trials, to show that they reach it. */
extern struct totals {
    uint64_t cuts, cuts_in_opening, cuts_in_checkpoints, kills, clean_stops;
    uint64_t writes, reads, zeroings, failed_ios, full_ios, shares, rollbacks, deletes;
    uint64_t failed_pools, rotten_blocks, lost_pages, damaged_objects;
} totals;

/* Whether an answer that comes now would reach a client. */
static inline bool machine_is_up(void)
{
    return !drive.is_cut_off;
}

/* power_cuts.c */
void cut_power(void);

/* load.c: a worker's thread. */
void *run_load(void *unused);
uint32_t *begin_look(struct subject *subject);

/* changes.c: a thread that changes the directory. */
void *run_changes(void *unused);

/* checks.c */

/* Reads the whole subject, checks it against the model, and fixes the model to what it has read.
 * Returns false if the machine went down, or the pool failed. */
bool read_and_fix(struct subject *subject, uint32_t since, struct instant *instant);

/* Settles the doubts, and checks every subject. Returns as read_and_fix() does. */
bool check_recovered(void);

/* Checks disk_find_changes() against the two subjects' contents. */
void check_changes(const struct subject *subject, const struct subject *since);

/* Counts the references to each cluster and node again, in a pool that is idle. */
void audit_space(struct disk *disk);

bool pool_has_failed(void);

/* After a rename. */
void subject_take_over(struct subject *to, struct subject *from);

/* faults.c. They work on the drive while the pool is closed. */
void rot_some_blocks(unsigned copy);
void lose_a_page(void);
void bring_lost_page_back(void);
void forget_lost_page(void);
