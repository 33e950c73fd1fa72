/* The connection manager: its events, and the answers to its requests. */
#include "transport/server/internal.h"

enum {
    CM_EVENT_BATCH = 64
};

int cm_accept(struct path *path, struct rdma_cm_id *id, struct rdma_conn_param parameters)
{
    parameters.rnr_retry_count = VERBS_ENDLESS_RETRIES;
    if (rdma_accept(id, &parameters) < 0)
        return verbs_errno();
    qp_shorten_retry_pause(id->qp);
    path_add_connection(path, id);
    return 0;
}

void cm_reject(struct rdma_cm_id *id, struct path *path, const void *reply, uint8_t reply_bytes,
               const char *reason)
{
    struct rtrs_address peer = {id->route.addr.dst_storage};
    char text[RTRS_ADDRESS_TEXT_SIZE];

    log_warning_about(UNADMITTED_LOG_SUBJECT, "rejected a connection from %s: %s",
                      rtrs_address_format(text, &peer), reason);
    if (path && id->qp)
        rdma_destroy_qp(id);
    if (path)
        path_free(path);
    rdma_reject(id, reply, reply_bytes);
    cm_id_free(id);
}

static void handle_event(struct rtrs_server *server, const struct cm_event *event)
{
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        const struct listener *listener = event->id->context;
        listener->protocol->connect_requested(server, event);
    } else if (!event->id->qp) {
        if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL || event->type == RDMA_CM_EVENT_ADDR_CHANGE)
            listener_lose(event->id->context);
    } else if (event->type != RDMA_CM_EVENT_ESTABLISHED) {
        const struct connection *connection = event->id->context;
        path_close(connection->path, event->type == RDMA_CM_EVENT_DISCONNECTED
                                         ? "the client disconnected"
                                         : rdma_event_str(event->type));
    }
}

/* A batch at a time, so that a flood of connections cannot keep the thread from its other work. */
void cm_handle_events(struct watch *watch)
{
    struct rtrs_server *server = CONTAINER_OF(watch, struct rtrs_server, cm_watch);
    struct cm_event event;

    for (int i = 0; i < CM_EVENT_BATCH && cm_next_event(server->cm, &event); i++)
        handle_event(server, &event);
}
