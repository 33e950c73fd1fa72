/* A connection's buffers, and the bounds on the memory that they take.
 *
 * Each connection may use NBD_BASE_BYTES. For more, up to the largest request, it needs one of the
 * pool's leases. Without a lease it has fewer requests under way, and a larger request waits
 * until another connection has given way. Memory that has not been used for a second is given back.
 */
#include <string.h>
#include <sys/mman.h>

#include "blockd/frontend/nbd/internal.h"
#include "common/lock.h"
#include "common/os/pages.h"
#include "quota/last_quarter.h"

enum {
    NBD_BASE_BYTES = 2 * MIB,
    KEPT_BYTES = 256 * KIB, /* even while idle */
    LEASES = 32,
    LEASES_OF_A_TENANT = 8,
    TICK_MS = 50,
    TICKS_PER_TRIM = 20,
    TICKS_PER_ASKING = 4,
    /* After giving way, so that the connection that waits comes first. */
    TICKS_WITHOUT_LEASE = 2,
};

#define for_each_holder(holder, leases)                                                            \
    list_for_each (struct nbd_transmission, holder, &(leases)->holders, buffers.lease_link)

static struct nbd_leases *leases_of(const struct nbd_transmission *transmission)
{
    return &transmission->connection->server->leases;
}

/* Each pool has its own leases, so that one which stalls holds up no other. */
static bool are_rivals(const struct nbd_transmission *a, const struct nbd_transmission *b)
{
    return a->buffers.pool == b->buffers.pool;
}

static bool are_siblings(const struct nbd_transmission *a, const struct nbd_transmission *b)
{
    return are_rivals(a, b) &&
           strcmp(a->connection->export.tenant_id, b->connection->export.tenant_id) == 0;
}

static unsigned count_holders_locked(const struct nbd_transmission *transmission,
                                     bool (*are_alike)(const struct nbd_transmission *,
                                                       const struct nbd_transmission *))
{
    unsigned count = 0;

    for_each_holder (holder, leases_of(transmission))
        count += are_alike(holder, transmission);
    return count;
}

/* A tenant that has leases has to do with them. For one that has none, the tenant with the most
 * gives way. Of its leases, the oldest is asked; and the next later on, since a holder may be slow.
 */
static void ask_to_give_way_locked(const struct nbd_transmission *asker, bool has_leases)
{
    struct nbd_transmission *chosen = NULL;
    unsigned most = 0;

    for_each_holder (holder, leases_of(asker)) {
        bool may_help = (has_leases ? are_siblings : are_rivals)(holder, asker) &&
                        !atomic_load(&holder->buffers.must_give_way);
        unsigned count = may_help ? count_holders_locked(holder, are_siblings) : 0;

        chosen = count > most ? holder : chosen;
        most = MAX(most, count);
    }
    if (chosen)
        atomic_store(&chosen->buffers.must_give_way, true);
}

static bool take_lease(struct nbd_transmission *transmission, bool is_needed)
{
    struct nbd_buffers *buffers = &transmission->buffers;
    struct nbd_leases *leases = leases_of(transmission);
    LOCKED(&leases->lock);

    buffers->pool = transmission->user.attachment->volume->slot;
    unsigned held = count_holders_locked(transmission, are_siblings);
    if (held < LEASES_OF_A_TENANT &&
        fair_amount_left(LEASES, count_holders_locked(transmission, are_rivals), held)) {
        list_append(&leases->holders, &buffers->lease_link);
        return true;
    }
    if (is_needed && buffers->ticks % TICKS_PER_ASKING == 0)
        ask_to_give_way_locked(transmission, held);
    return false;
}

static void end_lease(struct nbd_transmission *transmission)
{
    struct nbd_buffers *buffers = &transmission->buffers;
    struct nbd_leases *leases = leases_of(transmission);
    LOCKED(&leases->lock);

    list_remove(&buffers->lease_link);
    atomic_store(&buffers->must_give_way, false);
    buffers->has_lease = false;
}

/* The lock is taken at most once in a tick. */
RARELY_CALLED static bool raise_limit(struct nbd_transmission *transmission, uint32_t bytes)
{
    struct nbd_buffers *buffers = &transmission->buffers;

    buffers->is_wanted = true;
    if (buffers->has_lease || buffers->is_trimming || buffers->ticks < buffers->next_lease_tick)
        return false;
    buffers->next_lease_tick = buffers->ticks + 1;
    buffers->has_lease = take_lease(transmission, bytes > NBD_BASE_BYTES);
    if (buffers->has_lease)
        buffers->limit = NBD_MAX_PAYLOAD_BYTES;
    return buffers->has_lease;
}

/* Takes the lowest gap that fits, so that a light load touches few pages. */
bool nbd_buffers_place(struct nbd_request *request, uint32_t bytes)
{
    struct nbd_buffers *buffers = &request->transmission->buffers;
    struct list *next = &buffers->holders;
    uint32_t start = 0;

    list_for_each (struct nbd_request, holder, &buffers->holders, buffer_link) {
        if (holder->buffer_start - start >= bytes) {
            next = &holder->buffer_link;
            break;
        }
        start = holder->buffer_end;
    }
    if (start + bytes > NBD_MAX_PAYLOAD_BYTES ||
        (start + bytes > buffers->limit && !raise_limit(request->transmission, bytes)))
        return false;
    request->buffer_start = start;
    request->buffer_end = start + bytes;
    request->io.request.data = buffers->start + start;
    list_append(next, &request->buffer_link);
    buffers->recent = MAX(buffers->recent, request->buffer_end);
    buffers->touched = MAX(buffers->touched, request->buffer_end);
    buffers->is_wanted = false;
    return true;
}

static uint32_t end_of_holders(const struct nbd_buffers *buffers)
{
    return list_is_empty(&buffers->holders)
               ? 0
               : CONTAINER_OF(buffers->holders.previous, struct nbd_request, buffer_link)
                     ->buffer_end;
}

static struct nbd_transmission *transmission_of(struct ring_op *op)
{
    return CONTAINER_OF(op, struct nbd_transmission, buffers.op);
}

static void prepare_trim(struct ring_op *op, struct io_uring_sqe *entry)
{
    const struct nbd_buffers *buffers = &transmission_of(op)->buffers;

    io_uring_prep_madvise(entry, buffers->start + buffers->limit, buffers->touched - buffers->limit,
                          MADV_DONTNEED);
}

static void end_trim(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct nbd_transmission *transmission = transmission_of(op);
    struct nbd_buffers *buffers = &transmission->buffers;

    buffers->touched = MIN(buffers->touched, buffers->limit);
    buffers->is_trimming = buffers->has_op = false;
    if (buffers->has_lease && buffers->touched <= NBD_BASE_BYTES) {
        if (atomic_load(&buffers->must_give_way))
            buffers->next_lease_tick = buffers->ticks + TICKS_WITHOUT_LEASE;
        end_lease(transmission);
    }
    buffers->limit = buffers->has_lease ? NBD_MAX_PAYLOAD_BYTES : NBD_BASE_BYTES;
    nbd_make_progress(transmission);
}

/* Lowers the limit, so that no request takes what is about to be given back. */
static void plan_trim(struct nbd_buffers *buffers)
{
    bool is_due = ++buffers->ticks % TICKS_PER_TRIM == 0;
    uint32_t needed = MAX(buffers->recent, KEPT_BYTES);

    if (atomic_load(&buffers->must_give_way))
        needed = MIN(needed, NBD_BASE_BYTES);
    else if (!is_due)
        return;
    if (needed < buffers->touched && !buffers->is_trimming) {
        buffers->limit = needed;
        buffers->is_trimming = true;
    }
    buffers->recent = end_of_holders(buffers);
}

static void tick(struct ring_op *op, UNUSED const struct io_uring_cqe *result)
{
    struct nbd_transmission *transmission = transmission_of(op);
    struct nbd_buffers *buffers = &transmission->buffers;

    plan_trim(buffers);
    if (buffers->is_trimming && end_of_holders(buffers) <= buffers->limit) {
        *op = (struct ring_op){.prepare = prepare_trim, .complete = end_trim};
        ring_queue(transmission->user.ring, op);
        return;
    }
    buffers->has_op = false;
    nbd_make_progress(transmission);
}

static void prepare_tick(UNUSED struct ring_op *op, struct io_uring_sqe *entry)
{
    static struct __kernel_timespec pause = {.tv_nsec = TICK_MS * NS_PER_MS};

    io_uring_prep_timeout(entry, &pause, 0, 0);
}

void nbd_buffers_watch(struct nbd_transmission *transmission)
{
    struct nbd_buffers *buffers = &transmission->buffers;

    if (buffers->has_op || transmission->failure || transmission->ending ||
        (buffers->touched <= KEPT_BYTES && !buffers->is_wanted))
        return;
    buffers->has_op = true;
    buffers->op = (struct ring_op){.prepare = prepare_tick, .complete = tick};
    ring_queue(transmission->user.ring, &buffers->op);
}

void nbd_leases_init(struct nbd_leases *leases)
{
    *leases = (struct nbd_leases){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&leases->holders);
}

int nbd_buffers_init(struct nbd_transmission *transmission)
{
    struct nbd_buffers *buffers = &transmission->buffers;

    list_init(&buffers->holders);
    list_init(&buffers->lease_link);
    buffers->limit = NBD_BASE_BYTES;
    buffers->start = pages_map(NBD_MAX_PAYLOAD_BYTES);
    return buffers->start ? 0 : -ENOMEM;
}

void nbd_buffers_done(struct nbd_transmission *transmission)
{
    if (transmission->buffers.start)
        munmap(transmission->buffers.start, NBD_MAX_PAYLOAD_BYTES);
    end_lease(transmission);
}
