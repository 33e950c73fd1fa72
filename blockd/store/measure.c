#include "blockd/store/measure.h"

#include <errno.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/id.h"
#include "common/os/pages.h"
#include "common/units.h"

enum {
    LOAD_SECONDS = 2,
    SMALL_DEPTH = 32,
    LARGE_DEPTH = 8,
    LARGE_BYTES = MIB,
    BUFFER_BYTES = LARGE_DEPTH * LARGE_BYTES,
};

struct load {
    struct ring ring;
    struct store *store;
    uint8_t *buffers;
    uint64_t extent_bytes;
    bool durable, stops_at_end;
    int failure;

    uint64_t deadline_ns, started, seed;
    unsigned under_way;
    struct load_io {
        struct store_io request;
        struct load *load;
    } ios[SMALL_DEPTH];
};

/* Large IO is sequential, and small IO is random. */
static void submit_next(struct load *load, struct store_io *request)
{
    uint64_t places = load->extent_bytes / request->bytes;

    if (load->failure || monotonic_ns() >= load->deadline_ns ||
        (load->stops_at_end && load->started == places))
        return;
    load->seed = load->seed * 6364136223846793005U + 1;
    request->offset = (request->bytes == LARGE_BYTES ? load->started : load->seed >> 32) % places *
                      request->bytes;
    load->started++;
    load->under_way++;
    load->store->submit(load->store, &load->ring, request);
}

static void io_done(struct store_io *request, int status)
{
    struct load *load = CONTAINER_OF(request, struct load_io, request)->load;

    load->under_way--;
    load->failure = load->failure ?: status;
    submit_next(load, request);
}

/* Returns the operations or bytes per second. */
static uint64_t run_load(struct load *load, enum qos_lane lane, enum qos_unit unit)
{
    uint32_t bytes = unit == QOS_BYTES ? LARGE_BYTES : QOS_SMALL_IO_BYTES;
    unsigned depth = unit == QOS_BYTES ? LARGE_DEPTH : SMALL_DEPTH;
    uint64_t began_ns = monotonic_ns();

    load->deadline_ns = began_ns + LOAD_SECONDS * NS_PER_SECOND;
    load->started = 0;
    for (unsigned i = 0; i < depth; i++) {
        load->ios[i] = (struct load_io){{.op = lane == QOS_READ ? STORE_READ : STORE_WRITE,
                                         .bytes = bytes,
                                         .data = load->buffers + i * bytes,
                                         .durable = load->durable,
                                         .done = io_done},
                                        load};
        submit_next(load, &load->ios[i].request);
    }
    while (load->under_way) {
        ring_submit(&load->ring, RING_FOREVER);
        ring_reap(&load->ring);
    }
    double rate = (double)load->started * NS_PER_SECOND / (monotonic_ns() - began_ns);
    return MIN(MAX(rate * (unit == QOS_BYTES ? bytes : 1), 1), qos_max_rate(unit));
}

/* The loads use only the range that the first pass has written, because reading a hole costs
 * nothing. */
static int run_loads(struct load *load, struct qos_capacity *capacity)
{
    random_bytes(load->buffers, BUFFER_BYTES);
    load->stops_at_end = true;
    run_load(load, QOS_WRITE, QOS_BYTES);
    load->stops_at_end = false;
    load->extent_bytes = MAX(load->started, 1) * LARGE_BYTES;

    *capacity = (struct qos_capacity){0};
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++)
            capacity->rates[lane][unit] = run_load(load, lane, unit);
    }
    return load->failure;
}

static int measure_store(struct load *load, struct qos_capacity *capacity)
{
    int r = ring_init(&load->ring);

    if (r < 0)
        return r;
    load->buffers = pages_map(BUFFER_BYTES);
    r = load->buffers ? run_loads(load, capacity) : -ENOMEM;
    if (load->buffers)
        munmap(load->buffers, BUFFER_BYTES);
    ring_destroy(&load->ring);
    return r;
}

int pool_measure(struct pool *pool, struct qos_capacity *capacity)
{
    struct load load = {.durable = !pool->write_back};
    struct pool_space space;
    int r = pool->ops->space(pool, &space);

    if (r < 0)
        return r;
    load.extent_bytes = MIN(space.free_bytes / 4, GIB) / LARGE_BYTES * LARGE_BYTES;
    if (load.extent_bytes < BUFFER_BYTES)
        return -ENOSPC;
    const struct volume_shape volume = {MEASURE_VOLUME_ID, .size_bytes = load.extent_bytes};
    r = pool->ops->create(pool, &volume);
    if (r == 0)
        r = pool->ops->open(pool, &volume, pool->block_bytes, &load.store);
    if (r == 0) {
        r = measure_store(&load, capacity);
        load.store->close(load.store);
    }
    int destroyed = pool->ops->destroy(pool, MEASURE_VOLUME_ID);
    return r < 0 ? r : destroyed;
}
