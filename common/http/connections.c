#include "common/http/connections.h"

#include <sys/socket.h>

#include "common/index.h"
#include "common/lock.h"
#include "common/text.h"

struct idle_group {
    char name[ENDPOINT_TEXT_SIZE];
    struct list members; /* the one that has been idle the longest comes first */
    size_t count;
};

void http_peers_init(struct http_peers *peers, size_t most)
{
    *peers = (struct http_peers){PTHREAD_MUTEX_INITIALIZER, .most = most};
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
    shutdown(peer->fd, SHUT_RDWR);
}

bool http_peers_add(struct http_peers *peers, struct http_peer *peer)
{
    struct idle_group *largest = NULL;

    LOCKED(&peers->lock);
    bool is_full = ++peers->count > peers->most;
    if (is_full) {
        index_for_each(&peers->groups, keep_if_larger, &largest);
        evict_locked(peers, largest ? list_first(&largest->members, struct http_peer, link) : peer);
    }
    if (!peer->is_evicted)
        join_group_locked(peers, peer);
    return is_full;
}

void http_peers_remove(struct http_peers *peers, struct http_peer *peer)
{
    LOCKED(&peers->lock);
    leave_group_locked(peers, peer);
    peers->count -= !peer->is_evicted;
}

bool http_peers_set_busy(struct http_peers *peers, struct http_peer *peer)
{
    LOCKED(&peers->lock);
    leave_group_locked(peers, peer);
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
}
