/* The second half of the handshake: the client names its session, and is admitted or refused. */
#include <string.h>

#include "common/log.h"
#include "transport/server/rtrs/internal.h"

static bool is_same_client(const struct path *a, const struct path *b)
{
    return a->protocol == b->protocol && memcmp(&a->rtrs.identity.client, &b->rtrs.identity.client,
                                                sizeof(a->rtrs.identity.client)) == 0;
}

static bool is_same_path(const struct path *a, const struct path *b)
{
    return memcmp(a->rtrs.identity.path_id, b->rtrs.identity.path_id,
                  sizeof(a->rtrs.identity.path_id)) == 0;
}

static void lend_to_poller(struct path *path, struct rtrs_poller *poller)
{
    uint32_t depth = path->rtrs.geometry.queue_depth;
    int r = path_fill_receive_queues(path);

    for (uint32_t tag = 0; r == 0 && tag < depth && path->rtrs.slots[tag].window; tag++)
        r = chunk_bind(&path->rtrs.slots[tag], &path->connections[0]);
    if (r < 0) {
        path_close(path, "its queues could not be filled");
        return;
    }
    watch_remove(path->server->epoll_fd, path->completions.channel->fd);
    poller_lend(poller, path);
}

static bool has_good_sibling(struct path *path)
{
    list_for_each (struct path, other, &path->server->paths, link) {
        if (other->session && other->state == PATH_SERVING && is_same_client(path, other))
            return true;
    }
    return false;
}

/* The protocol has no field for a refusal at this stage. So the server finishes the handshake, and
 * fails the client's requests with the reason. That suits only a client that is starting, and any
 * other path is just closed: a client that has a good path would spread its IO over both paths, and
 * a client that is reconnecting would spend its only attempt to reopen its devices. */
static void refuse(struct path *path, int status)
{
    const struct rtrs_server_ops *ops = path->server->config.ops;

    if (le16toh(path->rtrs.identity.attempt) != 1 || has_good_sibling(path)) {
        path_close(path, "it was refused");
        return;
    }
    path->refusal = status;
    path->rtrs.fuses_reads = !path->abilities->invalidates && ops->takes_fused_reads &&
                             ops->takes_fused_reads(path_messages(path)->info_request.name);
    if (chunks_create_scratch(path) < 0)
        path_close(path, "it was refused, and there is no memory to tell it why");
    else
        lend_to_poller(path, path->server->own_poller);
}

/* The poller learns that these paths are closed before it gets the new path. So nothing that they
 * still receive can be delivered after the new path's requests. */
static void close_superseded(const struct path *path, const struct rtrs_session *session)
{
    list_for_each (struct path, other, &path->server->paths, link) {
        if (other->session == session && !is_same_client(path, other))
            path_close(other, "another client took over its session");
        else if (other->session == session && is_same_path(path, other))
            path_close(other, "the client connected it anew");
        else if (other->refusal && is_same_client(path, other))
            path_close(other, "it was refused");
    }
}

static int join_session(struct path *path, struct rtrs_session *session)
{
    struct rtrs_server *server = path->server;

    close_superseded(path, session);
    if (session->held.paths >= server->config.max_paths_per_session) {
        log_warning_about(session->log_subject,
                          "refused a path from %s: its session has %u already", path->peer_text,
                          server->config.max_paths_per_session);
        return -EMLINK;
    }
    int r = chunks_create(path);
    if (r < 0) {
        log_error_about(session->log_subject,
                        "refused a path from %s: cannot register %zu bytes for it: %s%s",
                        path->peer_text, (size_t)path->needs.pinned_bytes, strerror(-r),
                        r == -ENOMEM ? "; raise the memlock limit" : "");
        return r;
    }
    session_add_path(session, path);
    path->rtrs.fuses_reads = session->fuses_reads;
    lend_to_poller(path, session->poller);
    return 0;
}

static struct rtrs_resources kept_by_client(const struct path *path)
{
    struct rtrs_resources kept = {0};

    list_for_each (struct path, other, &path->server->paths, link) {
        if (other->session && other->state == PATH_SERVING && is_same_client(path, other) &&
            !is_same_path(path, other))
            resources_add(&kept, other->needs, 1);
    }
    return kept;
}

void admit_decide(struct path *path)
{
    const struct rtrs_server_config *config = &path->server->config;
    const struct rtrs_peer peer = {
        .name = path_messages(path)->info_request.name,
        .address = path->peer_text,
        .client = path->rtrs.identity.client,
        .geometry = path->rtrs.geometry,
        .is_known = path->is_known,
        .needs = path->needs,
        .keeps = kept_by_client(path),
    };
    struct rtrs_session *session;
    int r = config->ops->admit(config->context, &peer, &session);

    path->is_deferred = r == -EINPROGRESS;
    if (r == 0) {
        session->is_admitting = true;
        r = join_session(path, session);
        session->is_admitting = false;
        session_report_paths(session);
    }
    if (r < 0 && !path->is_deferred)
        refuse(path, r);
}

static bool is_info_request(const struct path *path, const struct ibv_wc *completion)
{
    return completion->status == IBV_WC_SUCCESS && completion->opcode == IBV_WC_RECV &&
           handshake_is_info_request(&path_messages(path)->info_request, completion->byte_len);
}

/* Only the one receive for the session's name has been posted, so nothing else can complete. */
static void poll_for_name(struct path *path)
{
    struct ibv_wc completion;
    bool armed = completions_arm(&path->completions) == 0;
    int count = armed ? ibv_poll_cq(path->completions.cq, 1, &completion) : -1;

    if (count == 0)
        return;
    if (count < 0 || !is_info_request(path, &completion))
        path_close(path, "it did not name its session");
    else if (path->accepted < path->connection_count)
        path_close(path, "it named its session before all its connections were up");
    else
        admit_decide(path);
}

static void name_may_have_arrived(struct watch *watch)
{
    struct path *path = CONTAINER_OF(watch, struct path, watch);

    if (path->state != PATH_CONNECTING)
        return;
    completions_take_event(&path->completions);
    poll_for_name(path);
}

void admit_await(struct path *path)
{
    if (watch_add(path->server->epoll_fd, path->completions.channel->fd, &path->watch,
                  name_may_have_arrived) < 0)
        path_close(path, "it could not be watched");
    else
        poll_for_name(path);
}
