/* For the server: its connections, and which of them has to make room for a new one.
 *
 * A connection is idle unless the server works on a request of it or sends an answer that it cares
 * about. So a client that is slow to send a request counts as idle. Idle connections are grouped by
 * whoever has used them last, or else by their address. When the server is full, the largest group
 * loses the connection that has been idle the longest.
 *
 * A new connection first gets some time to send its request. Meanwhile further ones wait in the
 * kernel's queue, in order. Any thread may call these functions. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/list.h"
#include "common/net/endpoint.h"

struct http_peer {
    int fd;
    char group_name[ENDPOINT_TEXT_SIZE];

    struct idle_group *group; /* NULL unless it is idle */
    struct list link;
    uint64_t arrived_ms; /* 0 once it has sent a request */
    bool is_evicted;
};

struct http_peers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t count, most; /* evicted connections do not count */
    size_t closing;     /* those that have been evicted, and not yet removed */
    void *groups;       /* see common/index.h */
};

void http_peers_init(struct http_peers *peers, size_t most);

/* Adds an idle connection, of which only the first two fields are set. It may wait up to a second
 * for room. Returns whether a connection, which may be this one, has been shut down for that. */
bool http_peers_add(struct http_peers *peers, struct http_peer *peer);

/* Call it before the socket is closed. */
void http_peers_remove(struct http_peers *peers, struct http_peer *peer);

/* Returns false if the connection has been evicted. */
bool http_peers_set_busy(struct http_peers *peers, struct http_peer *peer);

/* With an empty `user`, it stays in the group that it had. */
void http_peers_set_idle(struct http_peers *peers, struct http_peer *peer, const char *user);
