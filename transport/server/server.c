/* Creating, starting and stopping the server, and its thread. */
#include <string.h>
#include <sys/epoll.h>

#include "common/clock.h"
#include "transport/server/internal.h"

enum {
    FINISH_MS = 10000,
    DRAIN_POLL_MS = 5,
    DEADLINE_POLL_MS = 250,
    MAX_CONNECTIONS_PER_PATH = 4096,
};

static void dispatch_messages(struct watch *watch)
{
    mailbox_dispatch(&CONTAINER_OF(watch, struct rtrs_server, mailbox_watch)->mailbox);
}

static void wake_own_poller(struct watch *watch)
{
    rtrs_poller_wake(CONTAINER_OF(watch, struct rtrs_server, own_poller_watch)->own_poller);
}

static int apply_defaults(struct rtrs_server_config *config)
{
    const struct rtrs_server_ops *ops = config->ops;
    struct rtrs_geometry *geometry = &config->geometry;

    OR_DEFAULT(geometry->queue_depth, 128);
    OR_DEFAULT(geometry->max_io_bytes, 128 * 1024);
    OR_DEFAULT(config->max_connections_per_path, 1025);
    OR_DEFAULT(config->max_paths_per_session, 16);
    OR_DEFAULT(config->max_unadmitted_paths, 256);
    OR_DEFAULT(config->max_unadmitted_connections, 8192);
    OR_DEFAULT(config->handshake_timeout_ms, 30000);
    OR_DEFAULT(config->peer_timeout_ms, 30000);

    if (!ops || !ops->admit || !ops->request || !ops->session_ended)
        return -EINVAL;
    if (geometry->queue_depth > RTRS_MAX_QUEUE_DEPTH ||
        geometry->max_io_bytes > RTRS_MAX_IO_BYTES || geometry->max_io_bytes % PAGE_BYTES)
        return -EINVAL;
    if (config->ack_timeout > RTRS_MAX_ACK_TIMEOUT)
        return -EINVAL;
    return config->max_connections_per_path > MAX_CONNECTIONS_PER_PATH ? -EINVAL : 0;
}

static int server_init(struct rtrs_server *server)
{
    int r = mailbox_init(&server->mailbox);

    if (r == 0)
        r = apply_defaults(&server->config);
    if (r == 0)
        r = rtrs_poller_new(&server->own_poller);
    if (r < 0)
        return r;
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (server->epoll_fd < 0)
        return -errno;
    r = watch_add(server->epoll_fd, server->mailbox.fd, &server->mailbox_watch, dispatch_messages);
    if (r < 0)
        return r;
    return watch_add(server->epoll_fd, rtrs_poller_fd(server->own_poller),
                     &server->own_poller_watch, wake_own_poller);
}

int rtrs_server_new(const struct rtrs_server_config *config, struct rtrs_server **out)
{
    struct rtrs_server *server = calloc(1, sizeof(*server));

    if (!server)
        return -ENOMEM;
    server->config = *config;
    server->epoll_fd = -1;
    list_init(&server->listeners);
    list_init(&server->devices);
    list_init(&server->paths);
    list_init(&server->backlog);
    list_init(&server->untold);
    list_init(&server->closing);
    list_init(&server->open_sessions);
    list_init(&server->ending_sessions);
    budget_init(server);

    int r = server_init(server);
    if (r < 0) {
        rtrs_server_free(server);
        return r;
    }
    *out = server;
    return 0;
}

/* Admitting a path registers its memory, so a round may take several turns. Returns whether it is
 * unfinished. */
static bool retry_deferred(struct rtrs_server *server, uint64_t now_ms)
{
    if (now_ms < server->next_retry_ms)
        return false;
    list_for_each (struct path, path, &server->unadmitted, unadmitted_link) {
        if (!path->is_deferred || path->state > PATH_SERVING || path->retry_ms > now_ms)
            continue;
        if (monotonic_ms() >= now_ms + TURN_MS)
            return true;
        path->retry_ms = now_ms + DEADLINE_POLL_MS;
        path->protocol->decide(path);
    }
    server->next_retry_ms = now_ms + DEADLINE_POLL_MS;
    return false;
}

static void close_overdue(struct rtrs_server *server, uint64_t now_ms)
{
    list_for_each (struct path, path, &server->unadmitted, unadmitted_link) {
        if (path->deadline_ms && now_ms >= path->deadline_ms)
            path_close(path, "its handshake took too long");
    }
    if (!server->finish_by_ms || now_ms < server->finish_by_ms)
        return;
    server->finish_by_ms = 0;
    list_for_each (struct path, path, &server->paths, link)
        path_close(path, REASON_STOPPING);
}

/* Acts on deadlines, and gives each kind of slow work a turn. Returns how long the thread may
 * sleep, or -1. */
static int sweep(struct rtrs_server *server)
{
    bool has_unbound = listeners_rebind(server, monotonic_ms());
    bool has_more = retry_deferred(server, monotonic_ms());

    close_overdue(server, monotonic_ms());
    enum teardown_need need = teardown_work(server, monotonic_ms() + TURN_MS);
    has_more |= backlog_work(server, monotonic_ms() + TURN_MS);
    sessions_sweep(server, monotonic_ms());
    /* Any of these steps may have closed a path. */
    if (has_more || need == TEARDOWN_TIME || !list_is_empty(&server->untold))
        return 0;
    if (need == TEARDOWN_POLLING)
        return DRAIN_POLL_MS;
    bool has_deadlines = has_unbound || server->finish_by_ms ||
                         !list_is_empty(&server->unadmitted) ||
                         !list_is_empty(&server->ending_sessions);
    return has_deadlines ? DEADLINE_POLL_MS : -1;
}

static void *server_thread(void *argument)
{
    struct rtrs_server *server = argument;

    pthread_setname_np(pthread_self(), "rtrs-server");
    for (;;) {
        int sleep_ms = sweep(server);
        if (server->stopping && list_is_empty(&server->paths))
            return NULL;
        if (rtrs_poller_run(server->own_poller) || !rtrs_poller_arm(server->own_poller))
            sleep_ms = 0;
        watch_dispatch(server->epoll_fd, sleep_ms);
    }
}

int rtrs_server_start(struct rtrs_server *server)
{
    if (server->running || server->stopping)
        return -EBUSY;
    int r = -pthread_create(&server->thread, NULL, server_thread, server);
    server->running = r == 0;
    return r;
}

uint64_t rtrs_server_knock(struct rtrs_server *server)
{
    return mailbox_ping(&server->mailbox);
}

static void begin_stopping(struct message *message)
{
    struct rtrs_server *server = CONTAINER_OF(message, struct rtrs_server, stop_message);

    server->stopping = true;
    server->finish_by_ms = monotonic_ms() + FINISH_MS;
    listeners_free(server);
    list_for_each (struct path, path, &server->paths, link) {
        if (path->session && path->state == PATH_SERVING)
            mailbox_post(&path->poller->mailbox, &path->finish_message, poller_finish);
        else
            path_close(path, REASON_STOPPING);
    }
}

void rtrs_server_stop(struct rtrs_server *server)
{
    if (server->running) {
        mailbox_post(&server->mailbox, &server->stop_message, begin_stopping);
        pthread_join(server->thread, NULL);
        server->running = false;
    }
    mailbox_dispatch(&server->mailbox);
    sessions_sweep(server, monotonic_ms());
}

void rtrs_server_free(struct rtrs_server *server)
{
    if (!server)
        return;
    rtrs_server_stop(server);
    sessions_free_open(server);
    listeners_free(server);
    if (server->cm)
        rdma_destroy_event_channel(server->cm);
    rtrs_poller_free(server->own_poller);
    mailbox_destroy(&server->mailbox);
    close_fd(&server->epoll_fd);
    free(server);
}
