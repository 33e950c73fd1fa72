#include "transport/server/chain.h"

/* Begins a new call wherever an empty work request follows one with data. */
int post_empty_apart(struct ibv_qp *qp, struct ibv_send_wr *work)
{
    struct ibv_send_wr *first = work, *rejected;
    int r = 0;

    for (struct ibv_send_wr *next; r == 0 && work; work = next) {
        next = work->next;
        if (next && (next->num_sge || !work->num_sge))
            continue;
        work->next = NULL;
        r = ibv_post_send(qp, first, &rejected);
        first = next;
    }
    return r;
}

/* If a connection's last send was not signalled, this posts an empty write that is, so that a
 * completion will come. */
bool path_has_sent_all(struct path *path)
{
    bool has_all_left = true;

    if (path->delivered || !list_is_empty(&path->pending_connections))
        return false;
    for (unsigned i = 0; i < path->connection_count; i++) {
        struct connection *connection = &path->connections[i];
        struct chain chain = {.connection = connection};
        if (connection->signalled != connection->posted && chain_reserve(&chain)) {
            chain_add(&chain, IBV_WR_RDMA_WRITE, NULL, NULL, 0);
            chain_post(&chain);
        }
        has_all_left &= connection->completed == connection->posted;
    }
    return has_all_left;
}
