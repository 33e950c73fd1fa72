/* Closing a path: tell the client, stop the queue pairs, wait for the application and then for the
 * device, and free it. A card takes up to a millisecond to stop or destroy a queue pair, so this
 * goes one connection at a time, and the server's thread does other work in between. */
#include "common/clock.h"
#include "transport/server/internal.h"

enum {
    /* Some devices never report a queue pair's last receive (Soft-RoCE in Linux 6.1). Going on
     * without it is safe, since the completion queue is the path's own and dies with it. */
    DRAIN_TIMEOUT_MS = 500,
    TCP_CLOSE_TIMEOUT_MS = 70000, /* Chelsio's driver gives up after 60 s */
};

void teardown_begin(struct path *path)
{
    list_append(&path->server->untold, &path->closing_link);
}

/* Never frees the path, so it is safe in any handler and while iterating over the paths. */
void path_close(struct path *path, const char *reason)
{
    if (path->state > PATH_SERVING)
        return;
    log_about(path->session ? path->session->log_subject : UNADMITTED_LOG_SUBJECT,
              path->refusal ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "closed a path from %s: %s",
              path->peer_text, reason);
    if (path->session) {
        atomic_fetch_sub(&path->session->live_paths, 1);
        session_report_paths(path->session);
    }
    backlog_drop(path);
    path->is_lent = path->state == PATH_SERVING;
    path->state = PATH_STOPPING;
    path->deadline_ms = 0;
    if (!path->is_accepting)
        teardown_begin(path);

    if (path->is_lent)
        mailbox_post(&path->poller->mailbox, &path->retire_message, poller_retire);
    else if (path->accepted)
        watch_remove(path->server->epoll_fd, path->completions.channel->fd);
    if (path->protocol->closing)
        path->protocol->closing(path);
}

void path_failed(struct message *message)
{
    struct path *path = CONTAINER_OF(message, struct path, failed_message);

    path_close(path, path->failure);
}

void path_returned(struct message *message)
{
    CONTAINER_OF(message, struct path, return_message)->is_lent = false;
}

static void stop_next(struct path *path)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_ERR};

    ibv_modify_qp(path->connections[path->stopped++].qp, &attributes, IBV_QP_STATE);
}

/* Every connection is disconnected. If one were left out, the client would wait 30 s for it. On
 * iWARP, a queue pair that still runs would close its TCP connection in order, which a dead peer
 * holds up. */
static void tell_client(struct path *path)
{
    if (path->told < path->accepted) {
        if (path->abilities->is_iwarp)
            stop_next(path);
        rdma_disconnect(path->connections[path->told++].id);
        return;
    }
    list_remove(&path->closing_link);
    list_append(&path->server->closing, &path->closing_link);
}

/* A queue pair in the error state flushes its work requests in order. So this posts one more as a
 * mark, and the send queue is empty once that mark has completed. */
static void start_draining(struct path *path)
{
    path->state = PATH_DRAINING;
    path->deadline_ms = monotonic_ms() + DRAIN_TIMEOUT_MS;
    for (unsigned i = 0; i < path->accepted; i++) {
        struct ibv_sge nothing = {0};
        struct ibv_send_wr *rejected, mark = {
                                          .wr_id = (union work_id){.kind = WORK_DRAIN}.value,
                                          .sg_list = &nothing,
                                          .opcode = IBV_WR_RDMA_WRITE,
                                          .send_flags = IBV_SEND_SIGNALED,
                                      };
        path->drain_marks += ibv_post_send(path->connections[i].qp, &mark, &rejected) == 0;
    }
}

/* Only a queue pair that takes its receives from the shared queue reports its last one. */
static bool all_receives_stopped(const struct path *path)
{
    for (unsigned i = 1; path->srq && i < path->accepted; i++) {
        if (!atomic_load(&path->connections[i].last_receive_reached))
            return false;
    }
    return true;
}

static bool has_drained(struct path *path)
{
    struct ibv_wc completions[VERBS_POLL_BATCH];
    bool receives_stopped = all_receives_stopped(path);
    int count;

    while (path->accepted &&
           (count = ibv_poll_cq(path->completions.cq, VERBS_POLL_BATCH, completions)) > 0) {
        for (int i = 0; i < count; i++)
            path->drain_marks -= (union work_id){completions[i].wr_id}.kind == WORK_DRAIN;
    }
    return (receives_stopped && !path->drain_marks) || monotonic_ms() >= path->deadline_ms;
}

/* If an iWARP peer has begun to close and then fallen silent, destroying the queue pair would block
 * until the driver gives up. */
static bool awaits_peer(const struct path *path, struct ibv_qp *qp)
{
    struct ibv_qp_init_attr ignored;
    struct ibv_qp_attr attributes;

    return path->abilities->is_iwarp && monotonic_ms() < path->deadline_ms + TCP_CLOSE_TIMEOUT_MS &&
           ibv_query_qp(qp, &attributes, IBV_QP_STATE, &ignored) == 0 &&
           attributes.qp_state == IBV_QPS_SQD;
}

/* Takes one step. Returns false if the path has to wait, or has been freed. */
static bool advance(struct path *path)
{
    if (path->stopped < path->accepted) {
        stop_next(path);
    } else if (path->is_lent) {
        return false;
    } else if (path->state == PATH_STOPPING) {
        start_draining(path);
    } else if (path->state == PATH_DRAINING) {
        if (!has_drained(path))
            return false;
        path->state = PATH_DRAINED;
    } else if (path->destroyed < path->accepted) {
        if (awaits_peer(path, path->connections[path->destroyed].qp))
            return false;
        ibv_destroy_qp(path->connections[path->destroyed++].qp);
    } else {
        path_free(path);
        return false;
    }
    return true;
}

/* All clients are told first, since that is quick and lets them fail over. */
enum teardown_need teardown_work(struct rtrs_server *server, uint64_t until_ms)
{
    enum teardown_need need = TEARDOWN_NOTHING;

    while (!list_is_empty(&server->untold) && monotonic_ms() < until_ms)
        tell_client(list_first(&server->untold, struct path, closing_link));
    list_for_each (struct path, path, &server->closing, closing_link) {
        do {
            if (monotonic_ms() >= until_ms)
                return TEARDOWN_TIME;
        } while (advance(path));
    }
    list_for_each (struct path, path, &server->closing, closing_link)
        need = path->state >= PATH_DRAINING ? TEARDOWN_POLLING : need;
    return need;
}
