#include "cli/bench/load.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/id.h"
#include "common/latch.h"
#include "common/os/cpus.h"
#include "common/os/pages.h"
#include "common/os/uring.h"
#include "common/units.h"

enum {
    DEPTH_MAX = 128,
    WAIT_MS = 100, /* between two looks at the reasons to stop */
};

/* Sizes on both sides of what fits into an NVMe capsule and into one request. */
static const uint32_t mixed_bytes[] = {4 * KIB,   8 * KIB,   MIB,     12 * KIB,
                                       128 * KIB, 132 * KIB, 60 * KIB};

/* What the threads of a load share. */
struct run {
    const struct load *load;
    const struct load_target *target;
    uint64_t end_ns; /* 0 if it goes once through the target */
    atomic_bool has_failed;
    int result; /* this and the error belong to the thread that has set `has_failed` */
    struct error error;
};

struct request {
    void *buffer;
    uint64_t offset, start_ns;
    uint32_t bytes;
};

/* One thread's part of a load. */
struct stream {
    struct run *run;
    struct latch ended;
    struct io_uring ring;
    uint64_t first, next, end; /* its slice of the target, for sequential IO */
    unsigned short random_state[3];
    unsigned depth, in_flight, started_count;
    struct request requests[DEPTH_MAX];
    struct load_figures figures;
};

static int make_ring(struct io_uring *ring, unsigned depth, struct error *error)
{
    int r = io_uring_queue_init(depth, ring, 0);

    if (r < 0)
        return error_set(error, -EIO,
                         "cannot use io_uring: %s; see the sysctl kernel.io_uring_disabled, and "
                         "any seccomp filter",
                         strerror(-r));
    return 0;
}

int load_require(struct error *error)
{
    struct io_uring ring;
    int r = make_ring(&ring, 1, error);

    if (r == 0)
        uring_exit(&ring);
    return r;
}

/* Returns false if the stream has no more to do. */
static bool place(struct stream *stream, struct request *request, uint64_t now_ns)
{
    const struct run *run = stream->run;
    uint32_t bytes =
        run->load->io_bytes ?: mixed_bytes[stream->started_count++ % ARRAY_COUNT(mixed_bytes)];

    if (run->end_ns ? now_ns >= run->end_ns : stream->next == stream->end)
        return false;
    if (stream->next == stream->end)
        stream->next = stream->first;
    request->bytes = MIN(bytes, stream->end - stream->next);
    request->offset = run->load->is_random
                          ? nrand48(stream->random_state) % (run->target->bytes / bytes) * bytes
                          : stream->next;
    stream->next += request->bytes;
    return true;
}

static void start(struct stream *stream, struct request *request, uint64_t now_ns)
{
    const struct load_target *target = stream->run->target;

    if (!place(stream, request, now_ns))
        return;
    struct io_uring_sqe *entry = io_uring_get_sqe(&stream->ring);
    if (stream->run->load->writes) {
        contents_write(target->contents, request->buffer, request->offset, request->bytes);
        io_uring_prep_write(entry, target->fd, request->buffer, request->bytes, request->offset);
    } else {
        io_uring_prep_read(entry, target->fd, request->buffer, request->bytes, request->offset);
    }
    io_uring_sqe_set_data(entry, request);
    request->start_ns = monotonic_ns();
    stream->in_flight++;
}

static int finish(struct stream *stream, const struct request *request, int result, uint64_t now_ns,
                  struct error *error)
{
    const struct run *run = stream->run;
    struct load_figures *figures = &stream->figures;
    uint64_t latency_ns = now_ns - request->start_ns;

    stream->in_flight--;
    if (result != (int)request->bytes)
        return error_set(error, -EIO, "a %s of %" PRIu32 " bytes at byte %" PRIu64 " failed: %s",
                         run->load->writes ? "write" : "read", request->bytes, request->offset,
                         result < 0 ? strerror(-result) : "it was cut short");
    figures->operations++;
    figures->bytes += request->bytes;
    figures->latency_sum_ns += latency_ns;
    figures->latency_max_ns = MAX(figures->latency_max_ns, latency_ns);
    figures->latencies[latency_class_of(latency_ns)]++;
    return run->load->writes ? 0
                             : contents_check(run->target->contents, request->buffer,
                                              request->offset, request->bytes, error);
}

/* Submits, waits a little, and replaces each request that has ended. Returns their number. */
static int take_turn(struct stream *stream, struct error *error)
{
    struct __kernel_timespec limit = {.tv_nsec = WAIT_MS * NS_PER_MS};
    struct io_uring_cqe *ended[DEPTH_MAX];
    int r = io_uring_submit_and_wait_timeout(&stream->ring, ended, 1, &limit, NULL);

    if (r < 0 && r != -ETIME && r != -EINTR)
        return error_set(error, -EIO, "io_uring has failed: %s", strerror(-r));
    unsigned count = io_uring_peek_batch_cqe(&stream->ring, ended, DEPTH_MAX);
    uint64_t now_ns = monotonic_ns();
    for (unsigned i = 0; i < count; i++) {
        struct request *request = io_uring_cqe_get_data(ended[i]);
        r = finish(stream, request, ended[i]->res, now_ns, error);
        if (r < 0)
            return r;
        start(stream, request, now_ns);
    }
    io_uring_cq_advance(&stream->ring, count);
    return count;
}

static int keep_busy(struct stream *stream, struct error *error)
{
    const struct run *run = stream->run;
    uint64_t progress_ns = coarse_ns();

    while (stream->in_flight && !run->has_failed) {
        if (*run->target->is_interrupted)
            return error_set(error, -EINTR, "interrupted");
        int count = take_turn(stream, error);
        if (count < 0)
            return count;
        if (count > 0)
            progress_ns = coarse_ns();
        else if (coarse_ns() - progress_ns >= LOAD_STALL_SECONDS * NS_PER_SECOND)
            return error_set(error, -ETIMEDOUT, "no IO has completed for %d s", LOAD_STALL_SECONDS);
    }
    return 0;
}

static int run_on_ring(struct stream *stream, struct error *error)
{
    size_t buffer_bytes = stream->run->load->io_bytes ?: MIB;
    char *buffers = pages_map(stream->depth * buffer_bytes);

    if (!buffers)
        return error_set(error, -ENOMEM, "out of memory");
    for (unsigned i = 0; i < stream->depth; i++) {
        stream->requests[i].buffer = buffers + i * buffer_bytes;
        start(stream, &stream->requests[i], monotonic_ns());
    }
    int r = keep_busy(stream, error);
    /* IO that is given up may yet use its buffer, so that address must never be used again. */
    if (!stream->in_flight)
        munmap(buffers, stream->depth * buffer_bytes);
    return r;
}

static void fail(struct run *run, int result, const struct error *error)
{
    if (!atomic_exchange(&run->has_failed, true)) {
        run->result = result;
        run->error = *error;
    }
}

/* Nobody joins it, since Linux may end the thread only once its IO has ended. On a stalled device,
 * that takes a disconnect, which is up to the caller of load_run(). */
static void *run_stream(void *argument)
{
    struct stream *stream = argument;
    struct error error;
    int r = make_ring(&stream->ring, stream->depth, &error);

    if (r == 0) {
        r = run_on_ring(stream, &error);
        uring_exit(&stream->ring);
    }
    if (r < 0)
        fail(stream->run, r, &error);
    latch_open(&stream->ended);
    return NULL;
}

static bool start_stream(struct stream *stream, struct run *run, unsigned index, unsigned count)
{
    uint64_t mib = run->target->bytes / MIB;
    struct error error;
    pthread_t thread;

    *stream = (struct stream){run, .first = mib * index / count * MIB,
                              .end = mib * (index + 1) / count * MIB,
                              .depth = MIN(run->load->depth / count, DEPTH_MAX)};
    stream->next = stream->first;
    latch_init(&stream->ended);
    random_bytes(stream->random_state, sizeof(stream->random_state));
    int code = pthread_create(&thread, NULL, run_stream, stream) ?: pthread_detach(thread);
    if (code)
        fail(run, error_set(&error, -EIO, "cannot start a thread: %s", strerror(code)), &error);
    return !code;
}

static void add_figures(struct load_figures *sum, const struct load_figures *figures)
{
    sum->operations += figures->operations;
    sum->bytes += figures->bytes;
    sum->latency_sum_ns += figures->latency_sum_ns;
    sum->latency_max_ns = MAX(sum->latency_max_ns, figures->latency_max_ns);
    for (unsigned slot = 0; slot < LATENCY_CLASSES; slot++)
        sum->latencies[slot] += figures->latencies[slot];
}

/* A power of two, so that the threads share the depth evenly. */
static unsigned count_streams(const struct load *load)
{
    unsigned count = LOAD_THREADS_MAX;

    while (count > MIN(usable_cpus(), load->depth))
        count /= 2;
    return count;
}

int load_run(const struct load *load, const struct load_target *target, unsigned seconds,
             struct load_figures *figures, struct error *error)
{
    uint64_t start_ns = monotonic_ns();
    struct run run = {load, target, .end_ns = seconds ? start_ns + seconds * NS_PER_SECOND : 0};
    struct stream streams[LOAD_THREADS_MAX];
    unsigned count = count_streams(load), started = 0;

    if (load->writes)
        contents_advance(target->contents);
    while (started < count && start_stream(&streams[started], &run, started, count))
        started++;
    *figures = (struct load_figures){0};
    for (unsigned i = 0; i < started; i++) {
        latch_wait(&streams[i].ended, LATCH_FOREVER);
        add_figures(figures, &streams[i].figures);
    }
    figures->elapsed_ns = monotonic_ns() - start_ns;
    if (run.has_failed)
        *error = run.error;
    return run.result;
}
