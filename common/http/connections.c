#include "common/http/connections.h"

#include <sys/socket.h>

#include "common/clock.h"
#include "common/index.h"
#include "common/lock.h"
#include "common/text.h"

enum {
    SPARED_MS = 500,
    SPARED_IN_CROWD_MS = 100, /* in a group that has half of all connections */
    ROOM_TIMEOUT_MS = 1000,
    /* With more evicted connections than this, accepting slows down so that their threads can end.
     */
    CLOSING_BACKLOG = 64,
    CLOSING_PAUSE_MS = 5,
};

struct idle_group {
    char name[ENDPOINT_TEXT_SIZE];
    struct list members; /* the one that has been idle the longest comes first */
    size_t count;
};

void http_peers_init(struct http_peers *peers, size_t most)
{
    *peers = (struct http_peers){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .most = most};
}

static struct idle_group *find_or_add_group_locked(struct http_peers *peers, const char *name)
{
    struct idle_group *group = index_find(&peers->groups, name);

    if (group || !(group = calloc(1, sizeof(*group))))
        return group;
    TEXT_SET(group->name, name);
    list_init(&group->members);
    if (index_add(&peers->groups, group) == 0)
        return group;
    free(group);
    return NULL;
}

/* If memory is short, the connection is left to its deadline. */
static void join_group_locked(struct http_peers *peers, struct http_peer *peer)
{
    peer->group = find_or_add_group_locked(peers, peer->group_name);
    if (!peer->group)
        return;
    list_append(&peer->group->members, &peer->link);
    peer->group->count++;
}

static void leave_group_locked(struct http_peers *peers, struct http_peer *peer)
{
    struct idle_group *group = peer->group;

    if (!group)
        return;
    peer->group = NULL;
    list_remove(&peer->link);
    if (--group->count)
        return;
    index_remove(&peers->groups, group);
    free(group);
}

static void keep_if_larger(void *object, void *context)
{
    struct idle_group *group = object, **largest = context;

    if (!*largest || group->count > (*largest)->count)
        *largest = group;
}

static void evict_locked(struct http_peers *peers, struct http_peer *peer)
{
    leave_group_locked(peers, peer);
    peer->is_evicted = true;
    peers->count--;
    peers->closing++;
    shutdown(peer->fd, SHUT_RDWR);
}

/* Everybody waits while a connection is spared, so a crowd of silent ones gets less time. */
static uint64_t spared_until_ms(const struct http_peers *peers, const struct http_peer *peer)
{
    return peer->arrived_ms +
           (peer->group->count > peers->most / 2 ? SPARED_IN_CROWD_MS : SPARED_MS);
}

/* Returns NULL if none has become fit in time. */
static struct http_peer *await_victim_locked(struct http_peers *peers)
{
    for (uint64_t end_ms = monotonic_ms() + ROOM_TIMEOUT_MS, now_ms;
         (now_ms = monotonic_ms()) < end_ms;) {
        struct idle_group *largest = NULL;

        index_for_each(&peers->groups, keep_if_larger, &largest);
        struct http_peer *oldest =
            largest ? list_first(&largest->members, struct http_peer, link) : NULL;
        uint64_t due_ms = oldest ? spared_until_ms(peers, oldest) : end_ms;
        if (due_ms <= now_ms)
            return oldest;
        const struct timespec until = timespec_from_ms(due_ms);
        pthread_cond_clockwait(&peers->changed, &peers->lock, CLOCK_MONOTONIC, &until);
    }
    return NULL;
}

static void let_evicted_threads_end(struct http_peers *peers)
{
    const struct timespec pause = timespec_from_ms(CLOSING_PAUSE_MS);

    pthread_mutex_lock(&peers->lock);
    bool is_behind = peers->closing > CLOSING_BACKLOG;
    pthread_mutex_unlock(&peers->lock);
    if (is_behind)
        nanosleep(&pause, NULL);
}

bool http_peers_add(struct http_peers *peers, struct http_peer *peer)
{
    let_evicted_threads_end(peers);
    LOCKED(&peers->lock);
    bool is_full = ++peers->count > peers->most;
    if (is_full)
        evict_locked(peers, await_victim_locked(peers) ?: peer);
    peer->arrived_ms = monotonic_ms();
    if (!peer->is_evicted)
        join_group_locked(peers, peer);
    return is_full;
}

void http_peers_remove(struct http_peers *peers, struct http_peer *peer)
{
    LOCKED(&peers->lock);
    leave_group_locked(peers, peer);
    if (peer->is_evicted)
        peers->closing--;
    else
        peers->count--;
}

bool http_peers_set_busy(struct http_peers *peers, struct http_peer *peer)
{
    LOCKED(&peers->lock);
    leave_group_locked(peers, peer);
    peer->arrived_ms = 0;
    pthread_cond_signal(&peers->changed);
    return !peer->is_evicted;
}

void http_peers_set_idle(struct http_peers *peers, struct http_peer *peer, const char *user)
{
    LOCKED(&peers->lock);
    leave_group_locked(peers, peer);
    if (*user)
        TEXT_SET(peer->group_name, user);
    if (!peer->is_evicted)
        join_group_locked(peers, peer);
    pthread_cond_signal(&peers->changed);
}
