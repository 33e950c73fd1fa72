/* Random IO from one worker. Like an attachment, it never lets two writes overlap. */
#include <stdalign.h>
#include <string.h>

#include "blockd/store/disk/engine/state.h"
#include "common/clock.h"
#include "tests/disk/trial.h"

enum {
    DEPTH_MAX = 12,
    IO_MAX_SECTORS = 2 * SITE_SECTORS + 8,
    BLOCK_SECTORS = 8,
};

struct request {
    struct store_io io;
    struct subject *subject; /* NULL while the request is free */
    struct extent extent;
    uint32_t began, *look;
    bool is_in_submit;
    alignas(4096) uint8_t data[IO_MAX_SECTORS * SECTOR_BYTES];
};

uint32_t *begin_look(struct subject *subject)
{
    uint32_t *look = subject->looks;

    while (*look)
        EXPECT(++look < subject->looks + LOOKS_MAX);
    *look = model_tick();
    return look;
}

static uint32_t oldest_look(const struct subject *subject)
{
    uint32_t oldest = model_tick();

    for (size_t i = 0; i < LOOKS_MAX; i++)
        oldest = subject->looks[i] ? MIN(oldest, subject->looks[i]) : oldest;
    return oldest;
}

/* A hole has to read as zeros. */
static void check_extents(struct request *request)
{
    static const uint8_t zeros[IO_MAX_SECTORS * SECTOR_BYTES];
    const struct store_extent *extents = request->io.data;
    struct extent part = {request->extent.first, request->extent.first};

    for (uint32_t i = 0; i < request->io.extent_count; i++) {
        part = (struct extent){part.end, part.end + extents[i].bytes / SECTOR_BYTES};
        EXPECT(part.first < part.end && part.end <= request->extent.end);
        if (extents[i].is_hole)
            contents_check(&request->subject->contents, request->subject->name, part, zeros,
                           request->began, &(struct instant){0});
    }
    EXPECT(part.end == request->extent.end);
}

static void check_failure(const struct request *request, int status)
{
    if (!machine_is_up())
        return;
    if (status == -ENOSPC) {
        EXPECT(store_op_changes(request->io.op) && (!request->subject->thick || drive.is_sparse));
        totals.full_ios++;
    } else {
        EXPECT(status == -EIO && (drive.failure_odds || drive.has_lost_cache));
        totals.failed_ios++;
    }
}

static void io_done(struct store_io *io, int status)
{
    struct request *request = CONTAINER_OF(io, struct request, io);
    struct subject *subject = request->subject;
    bool has_worked = status == 0 && machine_is_up();

    EXPECT(!request->is_in_submit);
    if (has_worked && (io->op == STORE_FLUSH || io->flush_first))
        contents_flush(&subject->contents, request->began);
    if (store_op_changes(io->op))
        contents_end_write(&subject->contents, request->extent,
                           !has_worked   ? WRITE_FAILED
                           : io->durable ? WRITE_DURABLE
                                         : WRITE_CACHED);
    /* A read may overlap the flush that loses the cache, before that flush has failed the pool. */
    else if (has_worked && io->op == STORE_READ && !drive.has_lost_cache)
        contents_check(&subject->contents, subject->name, request->extent, io->data, request->began,
                       &(struct instant){0});
    else if (has_worked && io->op == STORE_MAP)
        check_extents(request);
    if (status < 0)
        check_failure(request, status);
    *request->look = 0;
    subject->ios_under_way--;
    request->subject = NULL;
    if (has_worked && store_op_changes(io->op) && trial.answers_left && --trial.answers_left == 0)
        cut_power();
}

static bool is_contiguous(struct extent extent)
{
    return sector_offset(extent.end - 1) - sector_offset(extent.first) ==
           (uint64_t)(extent.end - 1 - extent.first) * SECTOR_BYTES;
}

/* Mostly whole blocks, but also single sectors and several clusters. */
static struct extent choose_extent(const struct subject *subject)
{
    unsigned sites = subject->contents.sites;
    unsigned site =
        one_in(trial.favourite_odds) ? trial.favourite_site % sites : random_below(sites);
    unsigned unit = one_in(trial.sector_odds) ? 1 : one_in(8) ? SITE_SECTORS : BLOCK_SECTORS;
    unsigned first =
        site * SITE_SECTORS + random_below(one_in(2) ? SITE_SECTORS : 24) / unit * unit;
    unsigned count =
        unit * (1 + (one_in(2) ? 0 : random_below(one_in(4) ? IO_MAX_SECTORS / unit : 2)));
    struct extent extent = {first, MIN(first + count, sites * SITE_SECTORS)};

    while (!is_contiguous(extent))
        extent.end--;
    return extent;
}

/* From one site to another, over the holes and whole leaves between them. */
static struct extent choose_wide_extent(const struct subject *subject)
{
    unsigned sites = MIN(subject->contents.sites, SITES - 2), first = random_below(sites);
    struct extent extent = {first * SITE_SECTORS,
                            (first + 1 + random_below(sites - first)) * SITE_SECTORS};

    extent.end -=
        sector_offset(extent.end - 1) - sector_offset(extent.first) >= 4 * GIB - SECTOR_BYTES;
    return extent;
}

static enum store_op choose_op(const struct subject *subject)
{
    static const enum store_op ops[] = {STORE_READ,  STORE_READ,  STORE_MAP,   STORE_WRITE,
                                        STORE_WRITE, STORE_WRITE, STORE_WRITE, STORE_WRITE,
                                        STORE_WRITE, STORE_ZERO};

    if (subject->is_snapshot)
        return STORE_READ;
    return one_in(60) ? STORE_FLUSH : ops[random_below(ARRAY_COUNT(ops))];
}

static void start_io(struct request *request, struct ring *ring, struct subject *subject)
{
    enum store_op op = choose_op(subject);
    bool is_wide = op == STORE_ZERO && one_in(10);
    struct extent extent = is_wide ? choose_wide_extent(subject) : choose_extent(subject);
    uint64_t offset = sector_offset(extent.first);
    uint32_t began = model_tick(), stamp = op == STORE_WRITE ? began : 0;

    if (store_op_changes(op) &&
        !contents_begin_write(&subject->contents, extent, stamp, began, oldest_look(subject)))
        return;
    request->io = (struct store_io){op, sector_offset(extent.end - 1) + SECTOR_BYTES - offset,
                                    offset, request->data, .done = io_done};
    request->io.flush_first = op == STORE_WRITE && one_in(60);
    request->io.durable = !one_in(trial.write_back_odds);
    request->io.keep_allocated = op == STORE_ZERO && !is_wide && one_in(3);
    request->io.is_discard = op == STORE_ZERO && !request->io.keep_allocated && !subject->thick;
    request->subject = subject;
    request->extent = extent;
    request->began = began;
    request->look = store_op_changes(op) ? &request->began : begin_look(subject);
    if (op == STORE_WRITE)
        fill_sectors(request->data, extent, stamp);
    subject->ios_under_way++;
    totals.writes += op == STORE_WRITE;
    totals.reads += op == STORE_READ;
    totals.zeroings += op == STORE_ZERO;
    request->is_in_submit = true;
    subject->store->submit(subject->store, ring, &request->io);
    request->is_in_submit = false;
}

static struct subject *choose_subject(void)
{
    size_t first = one_in(2) ? 0 : random_below(SUBJECTS);

    for (size_t i = 0; i < SUBJECTS; i++) {
        struct subject *subject = &trial.subjects[(first + i) % SUBJECTS];

        if (subject->takes_io && (!subject->is_snapshot || one_in(4)))
            return subject;
    }
    return NULL;
}

/* So that batches have several blocks, as they do under a load that is too large for these trials.
 */
static void end_journal_block_early(void)
{
    LOCKED(&trial.disk->lock);

    journal_cut_locked(&trial.disk->journal);
}

void *run_load(UNUSED void *unused)
{
    static struct request all_requests[3][DEPTH_MAX];
    static unsigned started;
    struct request *requests = all_requests[started++ % ARRAY_COUNT(all_requests)];
    struct ring ring;

    ring_init(&ring);
    for (bool has_io = true; has_io || !trial.is_stopping;) {
        has_io = false;
        for (struct request *request = requests; request < requests + trial.depth; request++) {
            struct subject *subject =
                request->subject || trial.is_stopping ? NULL : choose_subject();

            if (subject && one_in(2))
                start_io(request, &ring, subject);
            has_io |= request->subject != NULL;
        }
        if (one_in(trial.early_block_odds))
            end_journal_block_early();
        ring_submit(&ring, has_io ? RING_FOREVER : (int64_t)monotonic_ns() + 200000);
        ring_reap(&ring);
    }
    ring_destroy(&ring);
    return NULL;
}
