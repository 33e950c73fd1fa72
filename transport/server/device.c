/* RDMA devices: whether they can serve, and their asynchronous events. */
#include "common/log.h"
#include "transport/server/internal.h"

enum {
    EVENT_BATCH = 64
};

struct device {
    struct list link;
    struct rtrs_server *server;
    struct ibv_context *context;
    struct device_abilities abilities;
    struct watch watch;
    unsigned users;
};

/* Really registers the memory, since no other check covers every way in which the memlock limit can
 * be lifted. */
static int try_pinning(struct ibv_context *context, size_t bytes)
{
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_mr *region = NULL;

    if (!pd)
        return verbs_errno();
    int r = region_new(pd, bytes, IBV_ACCESS_LOCAL_WRITE, &region);
    region_free(region);
    ibv_dealloc_pd(pd);
    return r;
}

int device_check(struct rtrs_server *server, struct ibv_context *context,
                 const struct listener *listener)
{
    struct device_abilities abilities;
    int r = device_probe(context, &abilities);

    if (r < 0)
        return r == -ENOMEM ? r : -EIO;
    if (listener->protocol->unfitness(&abilities, listener->keys))
        return -EOPNOTSUPP;
    budget_add_device(server, &abilities);
    return try_pinning(context, rtrs_path_resources(&server->config.geometry, 1).pinned_bytes);
}

static void queue_pair_stopped(struct device *device, const struct ibv_async_event *event)
{
    /* The context is shared with the process's clients, which leave qp_context empty, and with its
     * other servers. The connection outlives the event, since destroying a QP waits for the ack. */
    struct connection *connection = event->element.qp->qp_context;

    if (!connection)
        return;
    if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
        atomic_store(&connection->last_receive_reached, true);
    if (connection->path->server == device->server)
        path_close(connection->path, "a connection broke");
}

static void device_failed(struct device *device)
{
    log_error("RDMA device %s has failed or was removed", device->abilities.name);
    watch_remove(device->server->epoll_fd, device->context->async_fd);
    list_for_each (struct path, path, &device->server->paths, link) {
        if (path->device == device)
            path_close(path, "its device is gone");
    }
}

/* A queue in the error state completes nothing more, so its path would only hang. */
static void shared_queue_failed(struct device *device, const struct ibv_async_event *event)
{
    bool is_cq = event->event_type == IBV_EVENT_CQ_ERR;

    list_for_each (struct path, path, &device->server->paths, link) {
        if (is_cq ? path->completions.cq != event->element.cq : path->srq != event->element.srq)
            continue;
        log_error_about(path->session ? path->session->log_subject : UNADMITTED_LOG_SUBJECT,
                        "RDMA device %s reports for a path from %s: %s", device->abilities.name,
                        path->peer_text, ibv_event_type_str(event->event_type));
        path_close(path, is_cq ? "its completion queue failed" : "its receive queue failed");
    }
}

static void handle_event(struct device *device, const struct ibv_async_event *event)
{
    const char *name = device->abilities.name, *text = ibv_event_type_str(event->event_type);

    switch (event->event_type) {
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        queue_pair_stopped(device, event);
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        shared_queue_failed(device, event);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        device_failed(device);
        break;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
        log_about("RDMA ports",
                  event->event_type == IBV_EVENT_PORT_ERR ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                  "RDMA device %s, port %d: %s", name, event->element.port_num, text);
        break;
    default:
        log_debug("%s: %s", name, text);
    }
}

static void read_events(struct watch *watch)
{
    struct device *device = CONTAINER_OF(watch, struct device, watch);
    struct ibv_async_event event;

    for (int i = 0; i < EVENT_BATCH; i++) {
        if (ibv_get_async_event(device->context, &event) < 0) {
            if (errno != EAGAIN)
                device_failed(device);
            return;
        }
        handle_event(device, &event);
        ibv_ack_async_event(&event);
        if (event.event_type == IBV_EVENT_DEVICE_FATAL)
            return;
    }
}

static int find_or_open(struct rtrs_server *server, struct ibv_context *context,
                        struct device **device)
{
    list_for_each (struct device, known, &server->devices, link) {
        if (known->context == context) {
            *device = known;
            return 0;
        }
    }

    struct device *added = malloc(sizeof(*added));
    if (!added)
        return -ENOMEM;
    *added = (struct device){.server = server, .context = context};
    int r = device_probe(context, &added->abilities) ?: set_nonblocking(context->async_fd, true);
    if (r == 0)
        r = watch_add(server->epoll_fd, context->async_fd, &added->watch, read_events);
    if (r < 0) {
        free(added);
        return r;
    }
    list_append(&server->devices, &added->link);
    *device = added;
    return 0;
}

/* A listener on the wildcard address gets requests from all devices, fit or not. */
int device_get(struct path *path, struct ibv_context *context)
{
    int r = find_or_open(path->server, context, &path->device);

    if (r < 0)
        return r;
    path->device->users++;
    path->abilities = &path->device->abilities;
    return path->protocol->unfitness(path->abilities, path->keys) ? -EOPNOTSUPP : 0;
}

/* Call it while a CM ID still holds the context open. */
void device_put(struct device *device)
{
    if (!device || --device->users)
        return;
    watch_remove(device->server->epoll_fd, device->context->async_fd);
    list_remove(&device->link);
    free(device);
}
