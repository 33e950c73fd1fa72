/* The callbacks of the transport. They dispatch each command by the stage of its queue, and check
 * queues that have been admitted. */
#include "blockd/frontend/nvme/internal.h"
#include "common/log_limit.h"

enum {
    /* A host sends each keep-alive only when it is almost due, and nothing depends on noticing a
     * dead host soon. */
    KEEP_ALIVE_SLACK_MS = 10000,
    /* Once one queue of a host has proved new secrets, its other queues have this long to do the
     * same. */
    ROTATION_SECONDS = 30,
};

#define REASON_REVOKED "its secret has been revoked"

static uint16_t handle_fabrics(struct nvme_request *request, uint64_t *result)
{
    const struct queue *queue = queue_of(request);
    bool is_ready = session_of(request) || queue->stage == QUEUE_DISCOVERY;

    switch (request->sqe.fabrics_type) {
    case nvme_fabrics_type_connect:
        return queue->stage == QUEUE_NEW ? connect_queue(request, result) : OUT_OF_SEQUENCE;
    case nvme_fabrics_type_auth_send:
    case nvme_fabrics_type_auth_receive:
        if (session_of(request) && session_needs_secrets(session_of(request))) {
            nvme_handle_on_server(request, connect_authenticate);
            return ANSWERED_LATER;
        }
        return queue->stage == QUEUE_AUTHENTICATING ? connect_authenticate(request, result)
                                                    : OUT_OF_SEQUENCE;
    case nvme_fabrics_type_property_get:
        return is_ready && !request->queue->id ? property_get(request, result) : INVALID_OPCODE;
    case nvme_fabrics_type_property_set:
        return is_ready && !request->queue->id ? property_set(request, result) : INVALID_OPCODE;
    default:
        return INVALID_OPCODE;
    }
}

static bool belongs_to_handshake(const struct nvme_sqe *sqe)
{
    return sqe->opcode == nvme_admin_fabrics &&
           (sqe->fabrics_type == nvme_fabrics_type_connect ||
            sqe->fabrics_type == nvme_fabrics_type_auth_send ||
            sqe->fabrics_type == nvme_fabrics_type_auth_receive);
}

RARELY_CALLED static uint16_t handle_other(struct nvme_request *request, uint64_t *result)
{
    const struct queue *queue = queue_of(request);

    nvme_make_private(request);
    /* This status lets the host retry. Linux repeats the command, and removes its devices if that
     * is refused with Do Not Retry. */
    if (!session_of(request) && queue->stage == QUEUE_AWAITING_ADMISSION)
        return BUSY;
    if (!session_of(request) && queue->stage != QUEUE_DISCOVERY &&
        !belongs_to_handshake(&request->sqe))
        return queue->stage == QUEUE_AUTHENTICATING
                   ? NVME_REFUSED(NVME_SPECIFIC(NVME_SC_AUTH_REQUIRED))
                   : OUT_OF_SEQUENCE;
    if (request->sqe.opcode == nvme_admin_fabrics)
        return handle_fabrics(request, result);
    return admin_handle(request, result);
}

/* A queue that has needed no secret or no key has the generation 0, which is never too old. */
static bool is_older(uint64_t own, uint64_t generation)
{
    return own < generation && own;
}

static bool is_revoked(const struct nvme_queue *queue, const struct session *session)
{
    uint64_t least = RELAXED_LOAD(&session->nvme.least_generation);

    return least && (is_older(RELAXED_LOAD(&((struct queue *)queue->state)->generation), least) ||
                     is_older(queue->key_generation, least));
}

FLATTENED static void handle_request(struct nvme_request *request)
{
    const struct session *session = session_of(request);
    uint64_t result = 0;
    uint16_t status;

    if (session && is_revoked(request->queue, session)) {
        nvme_close(request->queue, REASON_REVOKED);
        status = OUT_OF_SEQUENCE;
    } else if (session && request->queue->id && request->sqe.opcode != nvme_admin_fabrics) {
        status = io_handle(request);
    } else {
        status = handle_other(request, &result);
    }
    if (status != ANSWERED_LATER)
        nvme_answer(request, status, result);
}

static void join_session(struct nvme_queue *joined)
{
    struct controller *controller = &((struct queue *)joined->state)->controller;
    struct session *session = joined->user;

    list_init(&controller->watcher.link);
    controller->watcher.changed = events_note_change;
    if (joined->id) {
        atomic_store(&session->has_open_devices, true);
        return;
    }
    list_append(&session->watchers, &controller->watcher.link);
    stale_guard_join(controller, session->nvme.stale_guard);
}

static void leave_session(struct nvme_queue *left)
{
    const struct session *session = left->user;

    list_remove(&((struct queue *)left->state)->controller.watcher.link);
    if (session->nvme.stale_guard)
        stale_guard_leave(session->nvme.stale_guard, left);
}

static bool has_missed_rotation(struct queue *queue, const struct session *session)
{
    int64_t now_ns = monotonic_ns();

    if (!is_older(RELAXED_LOAD(&queue->generation), RELAXED_LOAD(&session->nvme.used_generation)))
        queue->outdated_since_ns = 0;
    else if (!queue->outdated_since_ns)
        queue->outdated_since_ns = now_ns;
    return queue->outdated_since_ns &&
           now_ns - queue->outdated_since_ns >= ROTATION_SECONDS * (int64_t)NS_PER_SECOND;
}

static const char *check_queue(struct nvme_queue *checked, uint32_t silent_ms)
{
    struct queue *queue = checked->state;

    if (is_revoked(checked, checked->user))
        return REASON_REVOKED;
    if (has_missed_rotation(queue, checked->user))
        return "its secret has been replaced";
    if (!checked->id &&
        silent_ms >= (uint64_t)queue->controller.keep_alive_ms + KEEP_ALIVE_SLACK_MS)
        return "the host sends no keep-alives";
    if (stale_guard_gives_up(&queue->controller))
        log_warning_about(
            ((struct session *)checked->user)->tenant_id,
            "failed a write from %s that may be stale, since its host has not confirmed it",
            checked->source_text);
    return NULL;
}

static void abandon_request(struct nvme_request *request)
{
    attachment_abandon(&((struct request_state *)request->state)->io);
}

struct nvme_config nvme_target_config(struct nvme_target *target)
{
    static const struct nvme_ops ops = {
        .request = handle_request,
        .expected_queues = controllers_expected_queues,
        .admit = connect_admit,
        .add = controllers_add_queue,
        .remove = controllers_remove_queue,
        .joined = join_session,
        .check = check_queue,
        .abandoned = abandon_request,
        .left = leave_session,
    };

    list_init(&target->controllers);
    return (struct nvme_config){&ops, target, sizeof(struct queue), sizeof(struct request_state)};
}
