#include "blockd/frontend/nvme/internal.h"

enum {
    OWNER_BITS = 16,
    SEVERAL_OWNERS = 0, /* no controller has this ID */
    GRANULE_SHIFT = 12,
    NAMESPACE_STRIDE = 1021,
    MAX_UNANSWERED_CHECKS = 3,
    /* It bounds the search for changes that can pass those that still wait. */
    MAX_PASSED_CHANGES = 128,
    /* Linux repeats the command, on another path if it has one. */
    UNCONFIRMED = PATH_ERROR,
    /* A one-shot event needs no log page to be read. This one has no meaning, so a host ignores it,
     * and sends its next request. An event of the vendor's type would make Linux run udev. */
    QUESTION = 0xff << 8 | 4,
};

struct stale_guard *stale_guard_new(void)
{
    struct stale_guard *guard = calloc(1, sizeof(*guard));

    if (guard)
        list_init(&guard->held);
    return guard;
}

static struct controller *controller_with(const struct request_state *state)
{
    return queue_of(state->request)->links.controller;
}

void stale_guard_join(struct controller *controller, struct stale_guard *guard)
{
    controller->liveness.guard = guard;
    if (guard)
        controller->liveness.shown = controller->liveness.asked = ++guard->epoch;
}

void stale_guard_note_event(struct controller *controller)
{
    if (controller->liveness.guard)
        controller->liveness.asked = ++controller->liveness.guard->epoch;
}

void stale_guard_ask_if_due(struct controller *controller)
{
    if (controller->liveness.needed > controller->liveness.shown && controller->event_request_count)
        events_send(controller, QUESTION);
}

/* Marks the blocks as changed now by `owner`. Returns whether another may have changed one of them
 * in the epoch `since` or later. */
static bool mark_blocks(struct stale_guard *guard, const struct request_state *state,
                        uint16_t owner, uint64_t since)
{
    const struct store_io *io = &state->io.request;
    uint64_t first = (io->offset >> GRANULE_SHIFT) +
                     (uint64_t)le32toh(state->request->sqe.nsid) * NAMESPACE_STRIDE;
    uint64_t count = howmany(io->offset % (1 << GRANULE_SHIFT) + io->bytes, 1 << GRANULE_SHIFT);
    bool is_any_contested = false;

    for (uint64_t i = 0; i < MIN(count, STALE_GUARD_MARKS); i++) {
        uint64_t *mark = &guard->marks[(first + i) % STALE_GUARD_MARKS];
        bool is_contested = (uint16_t)*mark != owner && *mark >> OWNER_BITS >= since;

        *mark = guard->epoch << OWNER_BITS | (is_contested ? SEVERAL_OWNERS : owner);
        is_any_contested |= is_contested;
    }
    return is_any_contested;
}

bool stale_guard_holds(struct stale_guard *guard, struct request_state *state)
{
    const struct request_state *oldest = list_first(&guard->held, struct request_state, held_link);
    struct controller *controller = controller_with(state);
    uint64_t since = controller->liveness.shown;

    /* A change must not overtake a held one, since it may be that one's repeat. */
    if (!mark_blocks(guard, state, state->request->queue->controller_id,
                     oldest ? MIN(since, oldest->held_epoch) : since))
        return false;
    if (controller->liveness.unanswered_checks == MAX_UNANSWERED_CHECKS) {
        nvme_answer(state->request, UNCONFIRMED, 0);
        return true;
    }
    mark_blocks(guard, state, SEVERAL_OWNERS, 0);
    state->held_epoch = guard->epoch;
    list_append(&guard->held, &state->held_link);
    controller->liveness.needed = guard->epoch + 1;
    stale_guard_ask_if_due(controller);
    return true;
}

static bool overlap(const struct request_state *one, const struct request_state *other)
{
    const struct store_io *a = &one->io.request, *b = &other->io.request;

    return one->request->sqe.nsid == other->request->sqe.nsid &&
           (a->offset < b->offset ? b->offset - a->offset < a->bytes
                                  : a->offset - b->offset < b->bytes);
}

static bool follows_held_change(struct stale_guard *guard, const struct request_state *state)
{
    list_for_each (struct request_state, earlier, &guard->held, held_link) {
        if (earlier == state || overlap(earlier, state))
            return earlier != state;
    }
    return false;
}

static void release_confirmed(struct stale_guard *guard)
{
    unsigned passed_count = 0;

    list_for_each (struct request_state, state, &guard->held, held_link) {
        if (controller_with(state)->liveness.shown > state->held_epoch &&
            !follows_held_change(guard, state)) {
            list_remove(&state->held_link);
            io_resume(state);
        } else if (++passed_count > MAX_PASSED_CHANGES) {
            break;
        }
    }
}

void stale_guard_note_event_request(struct controller *controller)
{
    if (!controller->liveness.guard)
        return;
    controller->liveness.shown = controller->liveness.asked;
    controller->liveness.unanswered_checks = 0;
    release_confirmed(controller->liveness.guard);
}

static void drop(struct request_state *state, uint16_t status)
{
    list_remove(&state->held_link);
    nvme_answer(state->request, status, 0);
}

/* The controller stays open. A host that is deleting it answers no question, would not notice it
 * close, and would wait a minute for its next command. */
bool stale_guard_gives_up(struct controller *controller)
{
    struct liveness *liveness = &controller->liveness;

    if (liveness->needed <= liveness->shown ||
        liveness->unanswered_checks == MAX_UNANSWERED_CHECKS ||
        ++liveness->unanswered_checks < MAX_UNANSWERED_CHECKS)
        return false;
    list_for_each (struct request_state, state, &liveness->guard->held, held_link) {
        if (controller_with(state) == controller)
            drop(state, UNCONFIRMED);
    }
    release_confirmed(liveness->guard);
    return true;
}

void stale_guard_leave(struct stale_guard *guard, const struct nvme_queue *queue)
{
    list_for_each (struct request_state, state, &guard->held, held_link) {
        if (state->request->queue == queue)
            drop(state, NVME_SC_ABORT_QUEUE);
    }
    release_confirmed(guard);
}
