/* Closing a path: disconnect at once, wait for the application, then for the device, then free. */
#include "common/clock.h"
#include "transport/server/internal.h"

/* Some devices never report a queue pair's last receive (Soft-RoCE in Linux 6.1). Going on without
 * it is safe, since the completion queue is the path's own and dies with it. */
enum {
    DRAIN_TIMEOUT_MS = 500
};

/* Disconnects every connection. If one were left out, the client would wait 30 s for it. */
static void disconnect(struct path *path)
{
    for (unsigned i = 0; i < path->accepted; i++) {
        struct rdma_cm_id *id = path->connections[i].id;
        struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_ERR};

        rdma_disconnect(id);
        ibv_modify_qp(id->qp, &attributes, IBV_QP_STATE);
    }
}

/* A queue pair in the error state flushes its work requests in order. So this posts one more as a
 * mark, and the send queue is empty once that mark has completed. */
static void start_draining(struct path *path)
{
    path->state = PATH_DRAINING;
    path->deadline_ms = monotonic_ms() + DRAIN_TIMEOUT_MS;
    for (unsigned i = 0; i < path->accepted; i++) {
        struct ibv_send_wr *rejected, mark = {
                                          .wr_id = (union work_id){.kind = WORK_DRAIN}.value,
                                          .opcode = IBV_WR_RDMA_WRITE,
                                          .send_flags = IBV_SEND_SIGNALED,
                                      };
        path->drain_marks += ibv_post_send(path->connections[i].id->qp, &mark, &rejected) == 0;
    }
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
    disconnect(path);

    if (path->state == PATH_SERVING) {
        path->state = PATH_RETIRING;
        path->deadline_ms = 0;
        mailbox_post(&path->poller->mailbox, &path->retire_message, poller_retire);
    } else {
        watch_remove(path->server->epoll_fd, path->completions.channel->fd);
        start_draining(path);
    }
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
    start_draining(CONTAINER_OF(message, struct path, return_message));
}

static bool all_receives_stopped(const struct path *path)
{
    for (unsigned i = 1; i < path->accepted; i++) {
        if (!atomic_load(&path->connections[i].last_receive_reached))
            return false;
    }
    return true;
}

/* Returns whether the path can be freed. */
bool path_drain(struct path *path, uint64_t now_ms)
{
    struct ibv_wc completions[VERBS_POLL_BATCH];
    bool receives_stopped = all_receives_stopped(path);
    int count;

    while ((count = ibv_poll_cq(path->completions.cq, VERBS_POLL_BATCH, completions)) > 0) {
        for (int i = 0; i < count; i++)
            path->drain_marks -= (union work_id){completions[i].wr_id}.kind == WORK_DRAIN;
    }
    return (receives_stopped && !path->drain_marks) || now_ms >= path->deadline_ms;
}
