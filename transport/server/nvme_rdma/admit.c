/* Admitting a queue to a session, on the server thread. The command layer decides. */
#include <string.h>

#include "transport/server/nvme_rdma/internal.h"

static int prepare_for_session(struct path *path, const struct nvme_admission *admission)
{
    const struct nvme_ops *ops = path->server->nvme.ops;
    int r = ops->add(&path->nvme.queue, admission);

    if (r < 0)
        return r;
    r = slots_add_for_session(path, admission->max_io_bytes);
    if (r < 0)
        ops->remove(&path->nvme.queue, path->server->stopping);
    return r;
}

static int join_session(struct path *path, const struct nvme_admission *admission)
{
    struct rtrs_session *session = admission->transport_session;
    int r = prepare_for_session(path, admission);

    if (r < 0) {
        log_warning_about(session->log_subject, "refused a queue from %s: %s%s", path->peer_text,
                          strerror(-r), r == -ENOMEM ? "; raise the memlock limit" : "");
        return r;
    }
    poller_take_back(path);
    session_add_path(session, path);
    path->nvme.queue.user = admission->user;
    poller_lend(session->poller, path);
    return 0;
}

/* A refused queue is told so and stays open, since the handshake's deadline will close it. */
static void refuse(struct path *path, struct nvme_slot *awaiting_admission)
{
    awaiting_admission->status = NVME_SPECIFIC(NVME_SC_CONNECT_CTRL_BUSY);
    awaiting_admission->result = 0;
    if (path->chunks)
        path_close(path, "its queues could not be filled");
    else
        path_mark_pending(path);
}

void queue_decide(struct path *path)
{
    struct nvme_slot *awaiting_admission = path->nvme.awaiting_admission;
    struct nvme_admission admission;
    int r = path->dead ? -ECONNRESET : path->server->nvme.ops->admit(&path->nvme.queue, &admission);

    path->is_deferred = r == -EINPROGRESS;
    if (path->is_deferred)
        return;
    path->nvme.awaiting_admission = NULL;
    if (r == 0) {
        struct rtrs_session *session = admission.transport_session;
        session->is_admitting = true;
        r = join_session(path, &admission);
        session->is_admitting = false;
        session_report_paths(session);
    }
    if (r < 0)
        refuse(path, awaiting_admission);
}

void queue_answer_if_admitted(struct nvme_request *request, uint64_t result)
{
    struct path *path = path_of(request->queue);

    assert(!path->session && !path->nvme.awaiting_admission);
    queue_answer(request, 0, result);
    path->nvme.awaiting_admission = slot_of(request);
    path->is_deferred = true;
    path->retry_ms = path->server->next_retry_ms = 0;
}
