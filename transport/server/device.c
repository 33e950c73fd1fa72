/* RDMA devices: whether they can serve, and their asynchronous events. */
#include "common/log.h"
#include "transport/server/internal.h"

struct device {
    struct list link;
    struct rtrs_server *server;
    struct ibv_context *context;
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
    struct ibv_device_attr limits;
    int r = -ibv_query_device(context, &limits);

    if (r < 0)
        return r;
    bool has_windows = limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW;
    if ((listener->protocol->shares_receives && !limits.max_srq) ||
        (listener->keys == RTRS_KEYS_PER_IO && !has_windows))
        return -EOPNOTSUPP;
    budget_add_device(server, &limits);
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
    log_error("RDMA device %s has failed or was removed",
              ibv_get_device_name(device->context->device));
    watch_remove(device->server->epoll_fd, device->context->async_fd);
    list_for_each (struct path, path, &device->server->paths, link) {
        if (path->device == device)
            path_close(path, "its device is gone");
    }
}

static void read_event(struct watch *watch)
{
    struct device *device = CONTAINER_OF(watch, struct device, watch);
    struct ibv_async_event event;

    if (ibv_get_async_event(device->context, &event) < 0) {
        if (errno != EAGAIN)
            device_failed(device);
        return;
    }
    switch (event.event_type) {
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        queue_pair_stopped(device, &event);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        device_failed(device);
        break;
    default:
        log_debug("%s: %s", ibv_get_device_name(device->context->device),
                  ibv_event_type_str(event.event_type));
    }
    ibv_ack_async_event(&event);
}

int device_get(struct rtrs_server *server, struct ibv_context *context, struct device **device)
{
    list_for_each (struct device, known, &server->devices, link) {
        if (known->context == context) {
            known->users++;
            *device = known;
            return 0;
        }
    }

    struct device *added = malloc(sizeof(*added));
    if (!added)
        return -ENOMEM;
    *added = (struct device){.server = server, .context = context, .users = 1};
    int r = set_nonblocking(context->async_fd, true);
    if (r == 0)
        r = watch_add(server->epoll_fd, context->async_fd, &added->watch, read_event);
    if (r < 0) {
        free(added);
        return r;
    }
    list_append(&server->devices, &added->link);
    *device = added;
    return 0;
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
