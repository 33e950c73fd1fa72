/* The connection manager: its events, and the answers to its requests. */
#include "common/clock.h"
#include "transport/server/internal.h"

/* The CM proposes what the client has asked for. Only attributes that it names are applied, so the
 * ones that mean nothing on iWARP are ignored there. */
static void adjust(const struct path *path, struct ibv_qp_attr *attributes)
{
    const struct rtrs_server_config *config = &path->server->config;
    int most_reads = path->protocol->reads ? path->abilities->limits.max_qp_init_rd_atom : 0;

    attributes->max_dest_rd_atomic = 0;
    attributes->max_rd_atomic = MIN(attributes->max_rd_atomic, most_reads);
    attributes->min_rnr_timer = VERBS_SHORT_RNR_PAUSE;
    if (config->sets_traffic_class)
        attributes->ah_attr.grh.traffic_class = config->traffic_class;
    if (config->ack_timeout)
        attributes->timeout = config->ack_timeout;
}

/* librdmacm could do this for us. But it would take two more of the card's commands, and it has no
 * way to set the traffic class on the side that accepts. */
int cm_move(struct connection *connection, enum ibv_qp_state state)
{
    struct ibv_qp_attr attributes = {.qp_state = state};
    int mask;

    if (rdma_init_qp_attr(connection->id, &attributes, &mask) < 0)
        return verbs_errno();
    adjust(connection->path, &attributes);
    return -ibv_modify_qp(connection->qp, &attributes, mask);
}

int cm_accept(struct connection *connection, const void *reply, uint8_t reply_bytes)
{
    struct rdma_conn_param parameters = {
        .private_data = reply,
        .private_data_len = reply_bytes,
        .initiator_depth = connection->path->protocol->reads ? RDMA_MAX_INIT_DEPTH : 0,
        .rnr_retry_count = VERBS_ENDLESS_RETRIES,
        .srq = connection->qp->srq != NULL,
        .qp_num = connection->qp->qp_num,
    };
    int r = cm_move(connection, IBV_QPS_RTR) ?: cm_move(connection, IBV_QPS_RTS);

    if (r < 0)
        return r;
    if (connection->path->abilities->is_iwarp)
        r = slow_accept_start(connection, &parameters);
    else if (rdma_accept(connection->id, &parameters) < 0)
        r = verbs_errno();
    if (r == 0)
        path_add_connection(connection);
    return r;
}

void cm_log_rejection(const struct rdma_cm_id *id, const char *reason)
{
    struct rtrs_address peer = {id->route.addr.dst_storage};
    char text[RTRS_ADDRESS_TEXT_SIZE];

    log_warning_about(UNADMITTED_LOG_SUBJECT, "rejected a connection from %s: %s",
                      rtrs_address_format(text, &peer), reason);
}

void cm_reject(struct rdma_cm_id *id, const void *reply, uint8_t reply_bytes)
{
    rdma_reject(id, reply, reply_bytes);
    cm_id_free(id);
}

static void handle_event(struct rtrs_server *server, const struct cm_event *event)
{
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        const struct listener *listener = event->id->context;
        listener->protocol->connect_requested(server, event);
    } else if (listeners_have(server, event->id)) {
        if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL || event->type == RDMA_CM_EVENT_ADDR_CHANGE)
            listener_lose(event->id->context);
    } else if (event->type != RDMA_CM_EVENT_ESTABLISHED) {
        const struct connection *connection = event->id->context;
        path_close(connection->path, event->type == RDMA_CM_EVENT_DISCONNECTED
                                         ? "the client disconnected"
                                         : rdma_event_str(event->type));
    }
}

/* For one turn, so that a flood of connections cannot keep the thread from its other work. A fixed
 * batch would be too little: closing a path brings two events for each connection, and new requests
 * wait behind those, where the backlog cannot see their age. */
void cm_handle_events(struct watch *watch)
{
    struct rtrs_server *server = CONTAINER_OF(watch, struct rtrs_server, cm_watch);
    uint64_t until_ms = monotonic_ms() + TURN_MS;
    struct cm_event event;

    while (monotonic_ms() < until_ms && cm_next_event(server->cm, &event))
        handle_event(server, &event);
}
