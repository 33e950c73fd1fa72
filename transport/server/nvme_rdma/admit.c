/* Queues become controllers and their IO queues, on the server thread. */
#include <string.h>

#include "transport/server/nvme_rdma/internal.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `path` is declared here
#define for_each_admitted_queue(each, server)                                                      \
    list_for_each (struct path, each, &(server)->paths, link)                                      \
        if (each->protocol == &nvme_rdma_protocol && each->session && each->state == PATH_SERVING)
// NOLINTEND(bugprone-macro-parentheses)

static bool is_of_controller(const struct path *path, const struct rtrs_session *session,
                             const struct nvme_queue *queue)
{
    return path->session == session && path->nvme.queue.controller_id == queue->controller_id;
}

static bool has_same_ends(const struct path *a, const struct path *b)
{
    return address_is_same_host(&a->peer, &b->peer) &&
           address_is_same_host(&a->nvme.destination, &b->nvme.destination);
}

int nvme_check_place(const struct nvme_queue *queue, const struct rtrs_session *session)
{
    const struct path *path = path_of(queue), *admin = NULL;

    for_each_admitted_queue (other, path->server) {
        if (!is_of_controller(other, session, queue))
            continue;
        if (other->nvme.queue.id == queue->id)
            return -EEXIST;
        admin = other->nvme.queue.id ? admin : other;
    }
    if (!queue->id)
        return 0;
    if (!admin || !has_same_ends(admin, path))
        return -ENOENT;
    return queue->id <= admin->nvme.allowed_io_queues ? 0 : -ERANGE;
}

void nvme_allow_io_queues(struct nvme_queue *admin, unsigned count)
{
    struct path *path = path_of(admin);

    path->nvme.allowed_io_queues = count;
    for_each_admitted_queue (other, path->server) {
        if (is_of_controller(other, path->session, admin) && other->nvme.queue.id > count)
            path_close(other, "its controller has stopped");
    }
}

unsigned nvme_allowed_io_queues(const struct nvme_queue *admin)
{
    return path_of(admin)->nvme.allowed_io_queues;
}

/* A server that stops lets each queue finish by itself. */
void queue_closing(struct path *path)
{
    if (path->session && !path->nvme.queue.id && !path->server->stopping)
        nvme_allow_io_queues(&path->nvme.queue, 0);
}

void nvme_count_others(const struct nvme_queue *admin, const struct rtrs_session *session,
                       unsigned *controllers, unsigned *io_queues)
{
    const struct path *path = path_of(admin);

    *controllers = *io_queues = 0;
    for_each_admitted_queue (other, path->server) {
        if (other->session != session || other->nvme.queue.id || has_same_ends(other, path))
            continue;
        ++*controllers;
        *io_queues += other->nvme.allowed_io_queues;
    }
}

int queues_expected_from(struct rtrs_server *server, const struct rtrs_address *source)
{
    int count = 0;

    list_for_each (struct path, path, &server->paths, link) {
        if (path->protocol != &nvme_rdma_protocol || !address_is_same_host(&path->peer, source))
            continue;
        if (path->session && path->state == PATH_SERVING)
            count += path->nvme.queue.id ? -1 : (int)path->nvme.allowed_io_queues;
        else if (!path->session)
            count -= path->is_known;
    }
    return count;
}

/* The poller hears of this before it hears of the new controller. */
static int make_room_for_controller(const struct path *path, const struct rtrs_session *session)
{
    unsigned controllers = 0;

    for_each_admitted_queue (other, path->server) {
        if (other->session != session || other->nvme.queue.id)
            continue;
        if (has_same_ends(other, path))
            path_close(other, "the host connected it anew");
        else
            controllers++;
    }
    return controllers < path->server->config.max_paths_per_session ? 0 : -EMLINK;
}

static int join_session(struct path *path, const struct nvme_admission *admission)
{
    struct rtrs_session *session = admission->session;
    int r = nvme_check_place(&path->nvme.queue, session);

    if (r == 0 && !path->nvme.queue.id)
        r = make_room_for_controller(path, session);
    r = r ?: slots_add_for_session(path, admission->max_io_bytes);
    if (r < 0) {
        if (log_limit_allows(&path->server->unauthenticated_log))
            log_warning("refused a queue from %s: %s%s", path->peer_text, strerror(-r),
                        r == -ENOMEM ? "; raise the memlock limit" : "");
        return r;
    }
    poller_take_back(path);
    session_add_path(session, path);
    path->nvme.queue.user = session->user;
    poller_lend(session->poller, path);
    return 0;
}

/* Unauthenticated peers have until their deadline, so a refused one is only told. */
static void refuse(struct path *path, struct nvme_slot *applicant)
{
    applicant->status = NVME_SPECIFIC(NVME_SC_CONNECT_CTRL_BUSY);
    applicant->result = 0;
    if (path->chunks)
        path_close(path, "its queues could not be filled");
    else
        path_mark_pending(path);
}

void queue_decide(struct path *path)
{
    struct nvme_slot *applicant = path->nvme.applicant;
    struct nvme_admission admission;
    int r = path->dead ? -ECONNRESET : path->server->nvme.ops->admit(&path->nvme.queue, &admission);

    path->is_deferred = r == -EINPROGRESS;
    if (path->is_deferred)
        return;
    path->nvme.applicant = NULL;
    if (r == 0) {
        admission.session->is_admitting = true;
        r = join_session(path, &admission);
        admission.session->is_admitting = false;
        session_report_paths(admission.session);
    }
    if (r < 0)
        refuse(path, applicant);
}

void nvme_answer_if_admitted(struct nvme_request *request, uint64_t result)
{
    struct path *path = path_of(request->queue);

    assert(!path->session && !path->nvme.applicant);
    nvme_answer(request, 0, result);
    path->nvme.applicant = slot_of(request);
    path->is_deferred = true;
    path->server->next_retry_ms = 0;
}
