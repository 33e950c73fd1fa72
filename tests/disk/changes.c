/* Random changes of the directory, while the workers' IO goes on. */
#include "blockd/store/disk/engine/task.h"
#include "common/clock.h"
#include "tests/disk/trial.h"

enum {
    GROUP_MAX = 3
};

static void pause_for(int64_t ns)
{
    struct ring ring;

    ring_init(&ring);
    task_sleep(&ring, ns);
    ring_destroy(&ring);
}

static struct subject *take_subject(bool exists)
{
    size_t first = one_in(3) ? 0 : random_below(SUBJECTS);

    for (size_t i = 0; i < SUBJECTS; i++) {
        struct subject *subject = &trial.subjects[(first + i) % SUBJECTS];

        if (subject->exists == exists && !subject->is_busy && !subject->doubt) {
            subject->is_busy = true;
            return subject;
        }
    }
    return NULL;
}

static void give_back(struct subject **subject)
{
    if (*subject)
        (*subject)->is_busy = false;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared here
#define TAKEN(name, exists) AUTO(give_back) struct subject *name = take_subject(exists)

/* Returns whether the change is known to have been made. A refusal must have changed nothing. */
static bool settle(struct subject *subject, int status, enum doubt doubt)
{
    if (!machine_is_up() || (status < 0 && status != -ENOSPC)) {
        EXPECT(!machine_is_up() || pool_has_failed());
        subject->doubt = doubt;
        trial.is_stopping = true;
    }
    return status == 0 && !subject->doubt;
}

static void open_for_io(struct subject *subject)
{
    subject->takes_io = disk_open_store(trial.disk, subject->name, &subject->store) == 0;
    EXPECT(subject->takes_io || pool_has_failed());
}

static void close_for_io(struct subject *subject)
{
    subject->takes_io = false;
    while (subject->ios_under_way)
        pause_for(100000);
    if (subject->store)
        subject->store->close(subject->store);
    subject->store = NULL;
}

static void begin_life(struct subject *subject, bool thick, bool is_snapshot)
{
    subject->thick = thick;
    subject->is_snapshot = is_snapshot;
    subject->is_damaged = false;
    subject->is_fixed = true;
    subject->partner = NULL;
}

static void create(void)
{
    TAKEN(subject, false);

    if (!subject)
        return;
    begin_life(subject, one_in(4), false);
    subject->contents.sites = 0;
    contents_grow(&subject->contents, 1 + random_below(subject->thick ? THICK_SITES_MAX : SITES));
    int r = disk_create(trial.disk, subject->name, size_of_sites(subject->contents.sites),
                        subject->thick);
    subject->exists = settle(subject, r, MAY_EXIST);
    if (subject->exists)
        open_for_io(subject);
}

static void grow(void)
{
    TAKEN(subject, true);

    if (!subject || subject->is_snapshot || subject->is_damaged ||
        subject->contents.sites == (subject->thick ? THICK_SITES_MAX : SITES))
        return;
    subject->grown_sites = subject->contents.sites + 1;
    int r = disk_create(trial.disk, subject->name, size_of_sites(subject->grown_sites), false);
    if (settle(subject, r, MAY_HAVE_GROWN))
        contents_grow(&subject->contents, subject->grown_sites);
}

static void delete_subject(struct subject *subject)
{
    close_for_io(subject);
    subject->partner = NULL;
    int r = disk_delete(trial.disk, subject->name);
    EXPECT(r != -ENOSPC || drive.is_sparse);
    subject->exists = !settle(subject, r, MAY_EXIST);
    totals.deletes += !subject->exists;
}

static void delete_any(void)
{
    TAKEN(subject, true);

    if (subject && (subject != trial.subjects || one_in(4)))
        delete_subject(subject);
}

/* All targets have to show one instant, which lies within the call. */
static void read_new_shares(struct subject **targets, size_t count, uint32_t began)
{
    struct instant instant = {0, FOREVER};

    for (size_t i = 0; i < count; i++) {
        if (!read_and_fix(targets[i], began, &instant))
            return;
        open_for_io(targets[i]);
    }
    EXPECT(instant.after < instant.before);
    totals.shares += count;
}

static void share_subjects(struct subject **sources, struct subject **targets, size_t count)
{
    struct disk_share shares[GROUP_MAX];
    uint32_t *looks[GROUP_MAX], began = model_tick();

    for (size_t i = 0; i < count; i++) {
        bool is_snapshot = !one_in(3);

        begin_life(targets[i],
                   !is_snapshot && sources[i]->contents.sites <= THICK_SITES_MAX && one_in(3),
                   is_snapshot);
        targets[i]->partner = targets[(i + 1) % count];
        shares[i] =
            (struct disk_share){sources[i]->name, targets[i]->name, .thick = targets[i]->thick};
        looks[i] = begin_look(sources[i]);
    }
    int r = disk_share(trial.disk, shares, count);
    for (size_t i = 0; i < count; i++) {
        contents_share(&targets[i]->contents, &sources[i]->contents, began);
        *looks[i] = 0;
        targets[i]->is_fixed = false;
        targets[i]->shared_at = began;
        targets[i]->exists = settle(targets[i], r, MAY_EXIST);
        if (targets[i]->exists)
            contents_flush(&targets[i]->contents, began);
    }
    if (targets[0]->exists)
        read_new_shares(targets, count, began);
}

static void share(void)
{
    struct subject *sources[GROUP_MAX] = {0}, *targets[GROUP_MAX] = {0};
    size_t count = 0;

    for (size_t wanted = one_in(4) ? GROUP_MAX : 1; count < wanted; count++) {
        sources[count] = take_subject(true);
        targets[count] = take_subject(false);
        if (!sources[count] || !targets[count] || sources[count]->is_damaged)
            break;
    }
    if (count)
        share_subjects(sources, targets, count);
    for (size_t i = 0; i < GROUP_MAX; i++) {
        give_back(&sources[i]);
        give_back(&targets[i]);
    }
}

/* The second half of a rollback, whose first half is a share. */
static void replace(void)
{
    TAKEN(from, true);
    TAKEN(to, true);

    if (!from || !to || from->is_damaged)
        return;
    close_for_io(from);
    close_for_io(to);
    from->partner = to;
    if (!settle(from, disk_rename(trial.disk, from->name, to->name), MAY_HAVE_REPLACED))
        return;
    subject_take_over(to, from);
    open_for_io(to);
    totals.rollbacks++;
}

static void compare(void)
{
    TAKEN(subject, true);
    TAKEN(since, true);

    if (subject && since && subject->takes_io && subject->is_snapshot && since->takes_io &&
        since->is_snapshot)
        check_changes(subject, since);
}

/* The IO pauses meanwhile, so that it meets clusters just as they cease to be shared. */
static void share_briefly(void)
{
    TAKEN(source, true);
    TAKEN(target, false);

    if (!source || !target || !source->takes_io)
        return;
    source->takes_io = false;
    share_subjects(&source, &target, 1);
    if (target->exists)
        delete_subject(target);
    disk_await_freeing(trial.disk, 0);
    pause_for(1 + random_below(200000));
    source->takes_io = true;
}

static void change_the_drive(void)
{
    drive.is_full_below = drive.is_sparse && !drive.is_full_below;
    if (one_in(8))
        drive.bytes = MIN(drive.bytes + DISK_CLUSTER_BYTES * 4, DRIVE_MAX_BYTES);
}

void *run_changes(UNUSED void *unused)
{
    static void (*const changes[])(void) = {
        create, grow,  delete_any,    delete_any,    delete_any, share,   share,
        share,  share, share_briefly, share_briefly, replace,    compare, change_the_drive};

    while (!trial.is_stopping) {
        changes[random_below(ARRAY_COUNT(changes))]();
        pause_for(1 + random_below(trial.pause_us * 1000));
        trial.is_stopping |= pool_has_failed();
    }
    return NULL;
}
