#include "blockd/io_slices.h"

#include "blockd/io_space.h"
#include "blockd/store/guard/guard.h"

/* Only the worker counts, so this needs no locked instruction. */
static void count_one(_Atomic uint64_t *count)
{
    atomic_store_explicit(count, RELAXED_LOAD(count) + 1, memory_order_relaxed);
}

static bool has_two_writers(struct volume *volume)
{
    return RELAXED_LOAD(&volume->writers) > 1;
}

static void submit_slice(struct attachment *attachment, struct io *io)
{
    struct store *store = attachment->volume->store;

    if (io->throttled.request.cost && io_moves_data(io))
        io->request.bytes = qos_slice_bytes(&io->throttled.request);
    if (io->request.op == STORE_MAP)
        RELAXED_STORE(&store->owner, attachment->volume->qos.share);
    io->request.has_rival = has_two_writers(attachment->volume);
    count_one(&attachment->sent_to_store);
    if (store_op_changes(io->request.op) && space_account_is_watched(attachment->volume->account))
        io_space_submit(io);
    else
        store->submit(store, attachment->port->ring, &io->request);
}

void io_leave_store(struct attachment *attachment, struct io *io)
{
    count_one(&attachment->back_from_store);
    throttle_leave_window(attachment->port, &attachment->volume->qos, &io->throttled);
}

/* Makes `request` describe all that follows the first `done_bytes` of the IO. */
static void skip_to(struct io *io, uint32_t done_bytes)
{
    struct qos_request *whole = &io->throttled.request;
    int64_t step = (int64_t)done_bytes - whole->done_bytes;

    whole->done_bytes = done_bytes;
    io->request.offset += step;
    io->request.data = (char *)io->request.data + step;
    io->request.bytes = whole->bytes - done_bytes;
}

static void finish_slices(struct io *io, int status)
{
    if (io_moves_data(io))
        skip_to(io, 0);
    io_finish(&io->request, status);
}

/* A flush always runs, since it may stand for others that are still wanted. */
static void resume_in_window(struct throttled *throttled)
{
    struct io *io = CONTAINER_OF(throttled, struct io, throttled);
    struct attachment *attachment = io->attachment;

    io_end_throttled(io);
    if (!io_is_unwanted(io) || io->request.op == STORE_FLUSH) {
        submit_slice(attachment, io);
        return;
    }
    throttle_leave_window(attachment->port, &attachment->volume->qos, throttled);
    finish_slices(io, IO_DROPPED);
}

void io_send_to_store(struct attachment *attachment, struct io *io)
{
    struct volume *volume = attachment->volume;

    if (throttle_enter_window(attachment->port, &volume->qos, &io->throttled,
                              has_two_writers(volume))) {
        submit_slice(attachment, io);
        return;
    }
    io->throttled.resume = resume_in_window;
    io_begin_throttled(attachment, io);
    if (io_is_unwanted(io))
        throttle_release_now(&io->throttled);
}

__attribute__((noinline)) static void slice_done(struct io *io, int status)
{
    uint32_t done_bytes = io->throttled.request.done_bytes + io->request.bytes;

    if (status < 0 || done_bytes == io->throttled.request.bytes) {
        finish_slices(io, status);
    } else if (io_is_unwanted(io)) {
        finish_slices(io, IO_DROPPED);
    } else {
        skip_to(io, done_bytes);
        io->request.flush_first = false;
        io_send_to_store(io->attachment, io);
    }
}

FLATTENED void io_store_done(struct store_io *request, int status)
{
    struct io *io = CONTAINER_OF(request, struct io, request);

    if (io->space != IO_HAS_NO_CLAIM && !io_space_complete(io, status))
        return;
    io_leave_store(io->attachment, io);
    if (request->bytes < io->throttled.request.bytes)
        slice_done(io, status);
    else
        io_finish(request, status);
}
