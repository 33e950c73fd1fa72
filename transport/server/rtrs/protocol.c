/* RTRS, as the rest of the server sees it. */
#include "transport/server/rtrs/internal.h"

static void check_heartbeat(struct path *path)
{
    if (path->silent_ms >= path->server->config.peer_timeout_ms)
        path_fail(path, "the client does not answer heartbeats");
    /* The first tick can come before the client has posted its receives, and iWARP does not
     * retry. */
    if (path->heard && !path->dead && path->rtrs.has_ticked) {
        path->rtrs.heartbeat_due = true;
        connection_mark_pending(&path->connections[0]);
    }
    path->rtrs.has_ticked = true;
}

static void abandon_requests(struct path *path)
{
    void (*abandoned)(struct rtrs_request *) = path->server->config.ops->abandoned;

    for (uint32_t tag = 0; abandoned && tag < path->rtrs.geometry.queue_depth; tag++) {
        if (path->rtrs.slots[tag].state == SLOT_DELIVERED)
            abandoned(&path->rtrs.slots[tag].request);
    }
}

const struct protocol rtrs_protocol = {
    .patience_ms = 10000, /* Linux waits 30 s for each connection */
    .unfitness = rtrs_unfitness,
    .connect_requested = accept_requested,
    .accept = accept_connection,
    .reject = accept_reject,
    .decide = admit_decide,
    .release = chunks_free,
    .adopted = path_send_info_response,
    .poll = path_poll,
    .flush = path_flush,
    .tick = check_heartbeat,
    .retired = abandon_requests,
};

int rtrs_server_listen(struct rtrs_server *server, const struct rtrs_address *address,
                       enum rtrs_keys keys)
{
    return listener_add(server, address, &rtrs_protocol, keys, true);
}

int rtrs_server_listen_later(struct rtrs_server *server, const struct rtrs_address *address,
                             enum rtrs_keys keys)
{
    return listener_add(server, address, &rtrs_protocol, keys, false);
}
