/* A poller's loop, and how it takes on, checks and returns paths. */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "common/clock.h"
#include "transport/server/internal.h"

/* While other paths keep the thread awake, an idle path is armed after this many empty polls. */
enum {
    MAX_EMPTY_POLLS = 256
};

void path_mark_busy(struct path *path)
{
    path->empty_polls = 0;
    if (list_is_empty(&path->busy_link))
        list_append(&path->poller->busy, &path->busy_link);
}

void path_mark_pending(struct path *path)
{
    if (list_is_empty(&path->pending_link))
        list_append(&path->poller->pending, &path->pending_link);
}

void connection_mark_pending(struct connection *connection)
{
    if (list_is_empty(&connection->link))
        list_append(&connection->path->pending_connections, &connection->link);
    path_mark_pending(connection->path);
}

/* Changes no list, so it is safe to call while iterating over any of them. */
void path_fail(struct path *path, const char *reason)
{
    if (path->dead)
        return;
    path->dead = true;
    path->failure = reason;
    mailbox_post(&path->server->mailbox, &path->failed_message, path_failed);
}

void path_poll_until_empty(struct path *path)
{
    int unread = path->completions.cq->cqe;

    while (path->protocol->poll(path) == VERBS_POLL_BATCH && unread > 0)
        unread -= VERBS_POLL_BATCH;
}

void session_poll_until_empty(struct rtrs_session *session)
{
    list_for_each (struct path, path, &session->siblings, sibling_link)
        path_poll_until_empty(path);
}

static void completions_arrived(struct watch *watch)
{
    struct path *path = CONTAINER_OF(watch, struct path, watch);

    completions_take_event(&path->completions);
    path_mark_busy(path);
    if (path->dead)
        watch_remove(path->poller->epoll_fd, path->completions.channel->fd);
}

static void set_heartbeat_timer(struct rtrs_poller *poller, uint64_t interval_ms)
{
    struct itimerspec timer = {timespec_from_ms(interval_ms), timespec_from_ms(interval_ms)};

    timerfd_settime(poller->timer_fd, 0, &timer, NULL);
}

static void adopt(struct message *message)
{
    struct path *path = CONTAINER_OF(message, struct path, adopt_message);
    struct rtrs_poller *poller = path->poller;

    if (list_is_empty(&poller->paths))
        set_heartbeat_timer(poller, HEARTBEAT_MS);
    list_append(&poller->paths, &path->poller_link);
    if (path->session) {
        /* Requests that the client sent on its other paths, before it gave up on them, have to be
         * delivered before any from this path. */
        session_poll_until_empty(path->session);
        list_append(&path->session->siblings, &path->sibling_link);
    }
    path->heard = true;
    path_mark_busy(path);
    if (watch_add(poller->epoll_fd, path->completions.channel->fd, &path->watch,
                  completions_arrived) < 0)
        path_fail(path, "it could not be watched");
    path->protocol->adopted(path);
}

void poller_lend(struct rtrs_poller *poller, struct path *path)
{
    path->state = PATH_SERVING;
    path->poller = poller;
    mailbox_post(&poller->mailbox, &path->adopt_message, adopt);
}

void poller_finish(struct message *message)
{
    struct path *path = CONTAINER_OF(message, struct path, finish_message);

    path->is_finishing = true;
    path_mark_pending(path);
}

void poller_retire(struct message *message)
{
    struct path *path = CONTAINER_OF(message, struct path, retire_message);

    path->dead = path->retired = true;
    path->protocol->retired(path);
    watch_remove(path->poller->epoll_fd, path->completions.channel->fd);
    path_mark_pending(path);
}

static void forget_path(struct path *path)
{
    list_remove(&path->busy_link);
    list_remove(&path->sibling_link);
    list_remove(&path->poller_link);
    if (list_is_empty(&path->poller->paths))
        set_heartbeat_timer(path->poller, 0);
}

static void return_path(struct path *path)
{
    forget_path(path);
    mailbox_post(&path->server->mailbox, &path->return_message, path_returned);
}

void poller_take_back(struct path *path)
{
    watch_remove(path->poller->epoll_fd, path->completions.channel->fd);
    list_remove(&path->pending_link);
    forget_path(path);
}

/* Sends are retried without end while the client posts no receives, so they need a deadline. */
static void check_sends(struct path *path, uint32_t timeout_ms)
{
    list_for_each (struct connection, connection, &path->pending_connections, link) {
        connection->blocked_ms += connection->blocked ? HEARTBEAT_MS : 0;
        if (connection->blocked_ms > timeout_ms)
            path_fail(path, "the client does not take its answers");
    }
}

/* Counts ticks and not elapsed time, so that a server that was frozen does not take its clients for
 * dead. */
static void check_path(struct path *path)
{
    check_sends(path, path->server->config.peer_timeout_ms);
    path->silent_ms = path->heard ? 0 : path->silent_ms + HEARTBEAT_MS;
    path->protocol->tick(path);
    path->heard = false;
}

static void tick(struct watch *watch)
{
    struct rtrs_poller *poller = CONTAINER_OF(watch, struct rtrs_poller, timer_watch);
    uint64_t expirations;

    if (read(poller->timer_fd, &expirations, sizeof(expirations)) < 0)
        return;
    list_for_each (struct path, path, &poller->paths, poller_link)
        check_path(path);
}

static void dispatch_messages(struct watch *watch)
{
    mailbox_dispatch(&CONTAINER_OF(watch, struct rtrs_poller, mailbox_watch)->mailbox);
}

static int poller_init(struct rtrs_poller *poller)
{
    int r = mailbox_init(&poller->mailbox);

    poller->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (r < 0 || poller->epoll_fd < 0 || poller->timer_fd < 0)
        return verbs_errno();
    r = watch_add(poller->epoll_fd, poller->mailbox.fd, &poller->mailbox_watch, dispatch_messages);
    return r < 0 ? r : watch_add(poller->epoll_fd, poller->timer_fd, &poller->timer_watch, tick);
}

int rtrs_poller_new(struct rtrs_poller **out)
{
    struct rtrs_poller *poller = calloc(1, sizeof(*poller));

    if (!poller)
        return -ENOMEM;
    list_init(&poller->paths);
    list_init(&poller->busy);
    list_init(&poller->pending);
    int r = poller_init(poller);
    if (r < 0) {
        rtrs_poller_free(poller);
        return r;
    }
    *out = poller;
    return 0;
}

void rtrs_poller_free(struct rtrs_poller *poller)
{
    if (!poller)
        return;
    assert(list_is_empty(&poller->paths));
    mailbox_destroy(&poller->mailbox);
    close_fd(&poller->timer_fd);
    close_fd(&poller->epoll_fd);
    free(poller);
}

int rtrs_poller_fd(const struct rtrs_poller *poller)
{
    return poller->epoll_fd;
}

void rtrs_poller_wake(struct rtrs_poller *poller)
{
    while (watch_dispatch(poller->epoll_fd, 0))
        continue;
}

/* Stops polling the path and waits for its completion event instead, unless something arrived
 * before the event was armed. */
static void arm_path(struct path *path)
{
    if (!path->dead && completions_arm(&path->completions) < 0)
        path_fail(path, "its completion queue failed");
    if (!path->protocol->poll(path))
        list_remove(&path->busy_link);
}

/* A path that cannot post everything stays pending. It waits for a completion or for another path's
 * answer, and either of them brings the thread back here. */
static void flush_pending(struct rtrs_poller *poller)
{
    struct list batch;

    list_init(&batch);
    list_move_all(&batch, &poller->pending);
    list_for_each (struct path, path, &batch, pending_link) {
        path->protocol->flush(path);
        if (path->is_finishing && !path->dead && path_has_sent_all(path))
            path_fail(path, REASON_STOPPING);
        list_remove(&path->pending_link);
        if (path->retired && !path->delivered)
            return_path(path);
        else if (!path->dead && !list_is_empty(&path->pending_connections))
            path_mark_pending(path);
    }
}

bool rtrs_poller_run(struct rtrs_poller *poller)
{
    poller->progressed = false;
    list_for_each (struct path, path, &poller->busy, busy_link) {
        if (!path->protocol->poll(path) && ++path->empty_polls > MAX_EMPTY_POLLS)
            arm_path(path);
    }
    flush_pending(poller);
    return poller->progressed;
}

bool rtrs_poller_arm(struct rtrs_poller *poller)
{
    poller->progressed = false;
    list_for_each (struct path, path, &poller->busy, busy_link)
        arm_path(path);
    flush_pending(poller);
    return !poller->progressed;
}
