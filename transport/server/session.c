#include "common/clock.h"
#include "transport/server/internal.h"

static void session_added(struct message *message)
{
    struct rtrs_session *session = CONTAINER_OF(message, struct rtrs_session, new_message);

    list_append(&session->server->open_sessions, &session->link);
}

int rtrs_session_new(struct rtrs_server *server, struct rtrs_poller *poller, void *user,
                     struct rtrs_session **out)
{
    struct rtrs_session *session = calloc(1, sizeof(*session));

    if (!session)
        return -ENOMEM;
    session->server = server;
    session->poller = poller;
    session->user = user;
    session->log_subject = "sessions";
    list_init(&session->siblings);
    mailbox_post(&server->mailbox, &session->new_message, session_added);
    *out = session;
    return 0;
}

void rtrs_session_set_log_subject(struct rtrs_session *session, const char *subject)
{
    session->log_subject = subject;
}

void rtrs_session_fuse_reads(struct rtrs_session *session, bool fuses)
{
    session->fuses_reads = fuses;
}

unsigned rtrs_session_live_paths(const struct rtrs_session *session)
{
    return atomic_load(&session->live_paths);
}

void session_add_path(struct rtrs_session *session, struct path *path)
{
    list_remove(&path->unadmitted_link);
    resources_add(&session->held, path->needs, 1);
    atomic_fetch_add(&session->live_paths, 1);
    path->session = session;
    path->deadline_ms = 0;
}

void session_report_paths(const struct rtrs_session *session)
{
    const struct rtrs_server_config *config = &session->server->config;

    if (config->ops->paths_changed && !session->is_admitting)
        config->ops->paths_changed(config->context, session->user, &session->held);
}

static void session_ending(struct message *message)
{
    struct rtrs_session *session = CONTAINER_OF(message, struct rtrs_session, end_message);

    session->deadline_ms = monotonic_ms() + session->linger_ms;
    list_remove(&session->link);
    list_append(&session->server->ending_sessions, &session->link);
}

void rtrs_session_end(struct rtrs_session *session, uint32_t linger_ms)
{
    session->linger_ms = linger_ms;
    mailbox_post(&session->server->mailbox, &session->end_message, session_ending);
}

static void close_paths(struct rtrs_session *session)
{
    list_for_each (struct path, path, &session->server->paths, link) {
        if (path->session == session)
            path_close(path, "its session has ended");
    }
}

void sessions_sweep(struct rtrs_server *server, uint64_t now_ms)
{
    list_for_each (struct rtrs_session, session, &server->ending_sessions, link) {
        if (!session->held.paths) {
            list_remove(&session->link);
            server->config.ops->session_ended(server->config.context, session->user);
            free(session);
        } else if (now_ms >= session->deadline_ms && rtrs_session_live_paths(session)) {
            close_paths(session);
        }
    }
}

void sessions_free_open(struct rtrs_server *server)
{
    list_for_each (struct rtrs_session, session, &server->open_sessions, link)
        free(session);
}
