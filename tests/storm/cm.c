/* A librdmacm with one channel, and the kernel's connection manager behind it. It gives the device
 * the same commands as the real library does. */
#include <errno.h>
#include <string.h>

#include "tests/storm/fabric.h"

#define TIMEWAIT_NS (512 * NS_PER_MS)

enum {
    MAX_BACKLOG = 1024, /* net.rdma_ucm.max_backlog */
};

static struct events channel_events;
static struct list listeners = {&listeners, &listeners};

static int fail_with(int code)
{
    errno = code;
    return code ? -1 : 0;
}

static struct rdma_cm_event *report(struct connection_id *connection, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event = &events_add(&channel_events, &connection->events)->cm;

    *event = (struct rdma_cm_event){.id = &connection->id, .event = type};
    return event;
}

static void end_connection(struct connection_id *connection)
{
    connection->state = CONNECTION_IDLE;
    if (connection->client)
        client_lost(connection->client, connection);
    connection->client = NULL;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct rdma_event_channel *channel = object_new(sizeof(*channel));

    events_init(&channel_events);
    channel->fd = channel_events.fd;
    return channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    events_destroy(&channel_events);
    object_free(channel);
}

static struct connection_id *connection_new(struct rdma_event_channel *channel, void *context)
{
    struct connection_id *connection = object_new(sizeof(*connection));

    connection->id = (struct rdma_cm_id){.channel = channel, .context = context};
    list_init(&connection->events);
    list_init(&connection->listener_link);
    return connection;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   UNUSED enum rdma_port_space space)
{
    *id = &connection_new(channel, context)->id;
    return 0;
}

static void free_connection(struct connection_id *connection)
{
    end_connection(connection);
    queue_pair_forget_connection(connection->pair);
    timer_cancel(&connection->timewait);
    events_withdraw(&channel_events, &connection->events);
    list_remove(&connection->listener_link);
    object_free(connection);
}

/* A listener takes with it the requests that have not been read. */
int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct connection_id *connection = (struct connection_id *)id;

    if (!list_is_empty(&connection->listener_link)) {
        list_for_each (struct event, event, &channel_events.queue, link) {
            if (event->cm.listen_id == id)
                free_connection((struct connection_id *)event->cm.id);
        }
    }
    free_connection(connection);
    return 0;
}

int rdma_set_option(UNUSED struct rdma_cm_id *id, UNUSED int level, UNUSED int name,
                    UNUSED void *value, UNUSED size_t bytes)
{
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
    memcpy(&id->route.addr.src_sin, address, sizeof(id->route.addr.src_sin));
    id->verbs = &fabric.device;
    id->port_num = 1;
    return 0;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    struct connection_id *listener = (struct connection_id *)id;

    listener->backlog_left = backlog > 0 ? MIN(backlog, MAX_BACKLOG) : MAX_BACKLOG;
    list_append(&listeners, &listener->listener_link);
    return 0;
}

int rdma_get_cm_event(UNUSED struct rdma_event_channel *channel, struct rdma_cm_event **out)
{
    struct event *event = events_take(&channel_events);

    if (!event)
        return -1;
    if (event->cm.listen_id)
        ((struct connection_id *)event->cm.listen_id)->backlog_left++;
    *out = &event->cm;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    free(CONTAINER_OF(event, struct event, cm));
    return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, UNUSED struct ibv_qp_attr *attributes, int *mask)
{
    *mask = IBV_QP_STATE;
    return fail_with(((struct connection_id *)id)->state == CONNECTION_IDLE ? EINVAL : 0);
}

/* For a queue pair that the ID owns, if it has one. */
static int move_to(struct rdma_cm_id *id, enum ibv_qp_state state)
{
    struct ibv_qp_attr attributes = {.qp_state = state};
    int mask = IBV_QP_STATE;

    if (!id->qp)
        return 0;
    if (state != IBV_QPS_ERR && rdma_init_qp_attr(id, &attributes, &mask) < 0)
        return -1;
    return fail_with(ibv_modify_qp(id->qp, &attributes, mask));
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attributes)
{
    id->qp = ibv_create_qp(pd, attributes);
    if (move_to(id, IBV_QPS_INIT) == 0)
        return 0;
    rdma_destroy_qp(id);
    return fail_with(EINVAL);
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    ibv_destroy_qp(id->qp);
    id->qp = NULL;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
    struct connection_id *connection = (struct connection_id *)id;

    if (move_to(id, IBV_QPS_INIT) || move_to(id, IBV_QPS_RTR) || move_to(id, IBV_QPS_RTS))
        return -1;
    if (connection->state != CONNECTION_REQUESTED)
        return fail_with(EINVAL);
    connection->pair = queue_pair_connect(id->qp ? id->qp->qp_num : parameters->qp_num, connection);
    connection->state = CONNECTION_ACCEPTED;
    client_accepted(connection->client);
    return 0;
}

int rdma_reject(struct rdma_cm_id *id, UNUSED const void *reply, UNUSED uint8_t bytes)
{
    end_connection((struct connection_id *)id);
    return 0;
}

static void leave_timewait(struct timer *timer)
{
    report(CONTAINER_OF(timer, struct connection_id, timewait), RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

/* The client's kernel replies at once, even about a connection that it has forgotten. Nothing is
 * sent for a connection that has not been established. */
int rdma_disconnect(struct rdma_cm_id *id)
{
    struct connection_id *connection = (struct connection_id *)id;

    move_to(id, IBV_QPS_ERR);
    if (connection->state < CONNECTION_ESTABLISHED)
        return 0;
    if (connection->state == CONNECTION_ESTABLISHED)
        report(connection, RDMA_CM_EVENT_DISCONNECTED);
    timer_set(&connection->timewait, TIMEWAIT_NS, leave_timewait);
    end_connection(connection);
    return 0;
}

static struct connection_id *find_listener(const struct rtrs_address *address)
{
    const struct sockaddr_in *wanted = (const struct sockaddr_in *)&address->socket;

    list_for_each (struct connection_id, listener, &listeners, listener_link) {
        if (listener->id.route.addr.src_sin.sin_addr.s_addr == wanted->sin_addr.s_addr)
            return listener;
    }
    return NULL;
}

struct connection_id *cm_request(struct client *client, const struct rtrs_address *source,
                                 const struct rtrs_address *destination,
                                 const struct wire_connect *request)
{
    struct connection_id *listener = find_listener(destination);

    if (!listener || !listener->backlog_left)
        return NULL;
    listener->backlog_left--;
    struct connection_id *connection = connection_new(listener->id.channel, listener->id.context);
    connection->id = listener->id;
    connection->id.route.addr.dst_storage = source->socket;
    connection->state = CONNECTION_REQUESTED;
    connection->client = client;
    connection->request = *request;

    struct rdma_cm_event *event = report(connection, RDMA_CM_EVENT_CONNECT_REQUEST);
    event->listen_id = &listener->id;
    event->param.conn.private_data = &connection->request;
    event->param.conn.private_data_len = sizeof(connection->request);
    return connection;
}

void cm_establish(struct connection_id *connection)
{
    connection->state = CONNECTION_ESTABLISHED;
    report(connection, RDMA_CM_EVENT_ESTABLISHED);
}

/* A server is told nothing about an ID that it has not accepted. Its next call on that ID fails. */
bool cm_disconnect(struct connection_id *connection)
{
    if (connection->state == CONNECTION_ESTABLISHED) {
        connection->state = CONNECTION_DISCONNECTING;
        report(connection, RDMA_CM_EVENT_DISCONNECTED);
        return true;
    }
    if (connection->state == CONNECTION_ACCEPTED)
        report(connection, RDMA_CM_EVENT_REJECTED);
    connection->state = CONNECTION_IDLE;
    return false;
}
