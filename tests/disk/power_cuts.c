/* Runs the engine of disk pools through power cuts, kills and faults, and compares it with a model.
 * Usage: disk-power-cuts CUTS [FIRST_SEED]. A failure names its seed, which repeats it exactly. */
#include <stdio.h>
#include <string.h>

#include "tests/disk/sample.h"
#include "tests/disk/trial.h"

enum {
    LIVES_PER_TRIAL = 25,
    WORKERS_MAX = 3,
    CHANGERS = 2,
    FILLERS = PAGE_OBJECTS - SUBJECTS / 2,
};

struct trial trial;
struct totals totals;

static void lose_cache_in_model(void)
{
    for (size_t i = 0; i < SUBJECTS; i++)
        contents_lose_cache(&trial.subjects[i].contents);
}

static bool has_power;

/* The engine goes on until its IO has failed, but nothing that it does has any effect. */
static void kill_process(void)
{
    drive.is_cut_off = trial.is_stopping = true;
    totals.kills += has_power;
}

void cut_power(void)
{
    if (!machine_is_up())
        return;
    has_power = false;
    kill_process();
    totals.cuts++;
    totals.cuts_in_opening += !trial.disk;
    totals.cuts_in_checkpoints += trial.disk && trial.disk->checkpoint.is_running;
}

static void stop_cleanly(void)
{
    trial.is_stopping = true;
    drive.is_full_below = false;
}

static bool cuts_at_superblock;

static void before_superblock(void)
{
    if (cuts_at_superblock && one_in(2))
        world_schedule(random_below(4), cut_power);
}

/* At any step, or at one of the instants at which the most can go wrong. */
static void schedule_end_of_life(void)
{
    trial.answers_left = one_in(3) ? 1 + random_below(1 << random_below(8)) : 0;
    cuts_at_superblock = one_in(5);
    world_schedule(random_below(one_in(5)   ? 300
                                : one_in(3) ? 30000
                                            : 6000),
                   one_in(10)  ? stop_cleanly
                   : one_in(6) ? kill_process
                               : cut_power);
}

static void await_idle_and_audit(void)
{
    drive.is_full_below = false;
    await_idle(trial.disk);
    if (machine_is_up() && !pool_has_failed())
        audit_space(trial.disk);
}

static void serve(void)
{
    pthread_t threads[WORKERS_MAX + CHANGERS];
    size_t count = CHANGERS + 1 + random_below(WORKERS_MAX);

    for (struct subject *subject = trial.subjects; subject < trial.subjects + SUBJECTS; subject++)
        subject->takes_io =
            subject->exists && disk_open_store(trial.disk, subject->name, &subject->store) == 0;
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, i < CHANGERS ? run_changes : run_load, NULL);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for (struct subject *subject = trial.subjects; subject < trial.subjects + SUBJECTS; subject++) {
        if (subject->store)
            subject->store->close(subject->store);
        subject->store = NULL;
        subject->takes_io = false;
    }
    totals.failed_pools += machine_is_up() && pool_has_failed();
    totals.clean_stops += machine_is_up() && !pool_has_failed();
    await_idle_and_audit();
}

static bool open_pool(void)
{
    struct error error;
    int r =
        disk_open("drive", &(struct disk_open_options){.mode = DISK_SERVE}, &trial.disk, &error);

    if (r < 0 &&
        (r != -EIO || (machine_is_up() && !drive.failure_odds && !drive.flush_failure_odds)))
        world_fail("cannot open the pool: %s", error.text);
    return r == 0;
}

static void close_pool(void)
{
    struct disk *disk = trial.disk;

    world_schedule(0, NULL);
    cuts_at_superblock = false;
    trial.disk = NULL;
    disk_close(disk);
}

/* From opening the pool to its end. Returns whether it got as far as serving. */
static bool live_once(void)
{
    has_power = true;
    drive.is_cut_off = drive.has_lost_cache = drive.is_full_below = trial.is_stopping = false;
    schedule_end_of_life();
    bool serves = open_pool() && machine_is_up() && check_recovered();
    if (serves)
        serve();
    close_pool();
    if (!has_power)
        drive_lose_cache();
    if (!has_power || drive.has_lost_cache)
        lose_cache_in_model();
    return serves;
}

/* Fillers put the subjects on two pages of the directory. Ballast leaves them little room. */
static void set_up_pool(void)
{
    struct disk_format_options options = {.journal_blocks = JOURNAL_MIN_BLOCKS << random_below(5)};
    struct disk_status status;
    struct error error;
    char name[DISK_NAME_SIZE];

    options.journal_blocks += random_below(4);
    EXPECT(disk_format("drive", &options, &error) == 0 && open_pool());
    for (unsigned i = one_in(8) ? 0 : FILLERS; i < FILLERS; i++) {
        snprintf(name, sizeof(name), "filler%u", i);
        EXPECT(disk_create(trial.disk, name, BLOCK_BYTES, false) == 0);
    }
    disk_describe(trial.disk, &status);
    if (one_in(3))
        EXPECT(disk_create(trial.disk, "ballast",
                           status.free_bytes - (8 + random_below(30)) * DISK_CLUSTER_BYTES,
                           true) == 0);
    close_pool();
}

/* Nothing may be left once all subjects are deleted. */
static void empty_pool(void)
{
    drive.is_cut_off = drive.has_lost_cache = drive.is_full_below = false;
    drive.failure_odds = drive.flush_failure_odds = 0;
    EXPECT(open_pool() && check_recovered());
    for (size_t i = 0; i < SUBJECTS; i++)
        EXPECT(disk_delete(trial.disk, trial.subjects[i].name) == 0);
    await_idle_and_audit();
    for (uint32_t cluster = trial.disk->space.first; cluster < trial.disk->space.end; cluster++)
        EXPECT(space_references(&trial.disk->space, cluster) == 0);
    close_pool();
}

static void choose_taste(void)
{
    memset(&trial, 0, sizeof(trial));
    for (size_t i = 0; i < SUBJECTS; i++)
        snprintf(trial.subjects[i].name, DISK_NAME_SIZE, "subject%zu", i);
    trial.depth = 1 + random_below(12);
    trial.write_back_odds = random_below(3);
    trial.favourite_site = random_below(SITES);
    trial.favourite_odds = random_below(3);
    trial.pause_us = 100 << random_below(7);
    trial.sector_odds = 1 + random_below(4);
    trial.early_block_odds = random_below(3);
    trial.may_lose_pages = one_in(6);
    drive_reset((struct drive){DISK_MIN_BYTES, one_in(3) ? BLOCK_BYTES : SECTOR_BYTES,
                               .is_direct = !one_in(8), .is_sparse = one_in(6),
                               .has_slow_journal = one_in(3),
                               .before_superblock = before_superblock});
}

static void *run_trial(UNUSED void *unused)
{
    unsigned rotting_copy = random_below(2 * COPIES);

    choose_taste();
    set_up_pool();
    drive.failure_odds = one_in(3) ? 8 << random_below(6) : 0;
    drive.flush_failure_odds = one_in(6) ? 40 : 0;
    forget_lost_page();
    for (unsigned life = 0; life < LIVES_PER_TRIAL; life++) {
        bool has_served = live_once();

        if (rotting_copy < COPIES && one_in(2))
            rot_some_blocks(rotting_copy);
        if (has_served)
            bring_lost_page_back();
        if (has_served && trial.may_lose_pages && one_in(3))
            lose_a_page();
    }
    empty_pool();
    return NULL;
}

/* A trial that reaches none of these proves little. */
static bool print_totals(void)
{
    static const char *const names[] = {"power cuts",
                                        "of them while opening",
                                        "of them during a checkpoint",
                                        "kills",
                                        "clean stops",
                                        "writes",
                                        "reads",
                                        "zeroings",
                                        "failed IOs",
                                        "IOs in a full pool",
                                        "snapshots and clones",
                                        "rollbacks",
                                        "deletes",
                                        "failed pools",
                                        "rotten blocks",
                                        "lost pages",
                                        "damaged objects"};
    uint64_t counts[ARRAY_COUNT(names)];
    bool has_all = true;

    static_assert(sizeof(counts) == sizeof(totals), "each total has a name");
    memcpy(counts, &totals, sizeof(counts));
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        printf("%10" PRIu64 " %s\n", counts[i], names[i]);
        has_all &= counts[i] > 0;
    }
    return has_all;
}

int main(int count, char **arguments)
{
    uint64_t cuts, seed = 1;

    if (count < 2 || count > 3 || parse_count(arguments[1], 1, UINT32_MAX, &cuts) < 0 ||
        (count == 3 && parse_count(arguments[2], 0, INT64_MAX, &seed) < 0)) {
        fputs("Usage: disk-power-cuts CUTS [FIRST_SEED]\n", stderr);
        return 2;
    }
    while (totals.cuts < cuts)
        world_run(seed++, run_trial, NULL);
    return print_totals() || cuts < 1000 ? 0 : 1;
}
