/* Listeners, which outlive the devices that they are bound to. */
#include "transport/server/internal.h"

enum {
    LISTEN_BACKLOG = 1024,
    REBIND_MS = 1000,
};

/* Opened on demand, so that a server without listeners needs no RDMA. */
static int open_cm(struct rtrs_server *server)
{
    if (server->cm)
        return 0;
    int r = cm_channel_new(&server->cm);
    if (r < 0)
        return r;
    return watch_add(server->epoll_fd, server->cm->fd, &server->cm_watch, cm_handle_events);
}

static int check_devices(struct rtrs_server *server, const struct listener *listener)
{
    if (listener->id->verbs)
        return device_check(server, listener->id->verbs, listener);
    if (!address_is_wildcard(&listener->address))
        return -EADDRNOTAVAIL; /* loopback binds without a device, but cannot be connected to */

    struct ibv_context **devices = rdma_get_devices(NULL);
    int r = -ENODEV;
    if (!devices)
        return r;
    for (size_t i = 0; devices[i]; i++) {
        int result = device_check(server, devices[i], listener);
        /* One fit device is enough. Otherwise, a fault that can be mended matters most. */
        r = result == 0 || r == -ENODEV || r == -EOPNOTSUPP ? result : r;
    }
    rdma_free_devices(devices);
    return r;
}

/* The CM also says EADDRNOTAVAIL when a listener on the wildcard address has the port. */
static int explain_bind_failure(int status, const struct rtrs_address *address)
{
    if (status != -EADDRNOTAVAIL && status != -ENODEV && status != -ENOENT)
        return status;
    return address_is_wildcard(address) || address_has_device(address) ? -EADDRINUSE
                                                                       : -EADDRNOTAVAIL;
}

static int try_binding(struct rtrs_server *server, struct listener *listener)
{
    int only_own_family = 1;
    int r = cm_id_new(server->cm, &listener->address, listener, &listener->id);

    if (r < 0)
        return r;
    /* So that 0.0.0.0 and :: can both be listened on. */
    rdma_set_option(listener->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only_own_family,
                    sizeof(only_own_family));
    /* An iWARP connection inherits this from its listener. For the others, see cm.c. */
    if (server->config.sets_traffic_class &&
        rdma_set_option(listener->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
                        &server->config.traffic_class, sizeof(server->config.traffic_class)) < 0)
        return verbs_errno();
    if (rdma_bind_addr(listener->id, (struct sockaddr *)&listener->address) < 0)
        return explain_bind_failure(verbs_errno(), &listener->address);
    r = check_devices(server, listener);
    if (r < 0)
        return r;
    return rdma_listen(listener->id, LISTEN_BACKLOG) < 0 ? verbs_errno() : 0;
}

static void unbind(struct listener *listener)
{
    atomic_store(&listener->is_bound, false);
    cm_id_free(listener->id);
    listener->id = NULL;
}

static int bind_listener(struct rtrs_server *server, struct listener *listener)
{
    int r = try_binding(server, listener);

    if (r < 0)
        unbind(listener);
    else
        atomic_store(&listener->is_bound, true);
    return r;
}

static void listener_free(struct listener *listener)
{
    unbind(listener);
    list_remove(&listener->link);
    free(listener);
}

int listener_add(struct rtrs_server *server, const struct rtrs_address *address,
                 const struct protocol *protocol, enum rtrs_keys keys, bool binds)
{
    int r = server->running ? -EBUSY : open_cm(server);

    if (r < 0)
        return r;
    struct listener *listener = malloc(sizeof(*listener));
    if (!listener)
        return -ENOMEM;
    *listener = (struct listener){.address = *address, .protocol = protocol, .keys = keys};
    list_append(&server->listeners, &listener->link);
    r = binds ? bind_listener(server, listener) : 0;
    if (r < 0)
        listener_free(listener);
    return r;
}

void listener_lose(struct listener *listener)
{
    char text[RTRS_ADDRESS_TEXT_SIZE];

    log_error("stopped listening on %s: its RDMA device was removed or changed",
              rtrs_address_format(text, &listener->address));
    unbind(listener);
}

bool listeners_have(const struct rtrs_server *server, const struct rdma_cm_id *id)
{
    list_for_each (struct listener, listener, &server->listeners, link) {
        if (listener->id == id)
            return true;
    }
    return false;
}

/* An unfit device is not tried again until the address has left it. */
static void rebind(struct rtrs_server *server, struct listener *listener)
{
    bool has_device =
        address_is_wildcard(&listener->address) || address_has_device(&listener->address);
    char text[RTRS_ADDRESS_TEXT_SIZE];

    listener->is_unfit &= has_device;
    if (!has_device || listener->is_unfit)
        return;
    int r = bind_listener(server, listener);
    rtrs_address_format(text, &listener->address);
    listener->is_unfit = r == -EOPNOTSUPP;
    if (r == 0)
        log_info("listening on %s again", text);
    else if (listener->is_unfit)
        log_error("cannot listen on %s, port %u: its RDMA device cannot serve the protocol", text,
                  rtrs_address_port(&listener->address));
}

bool listeners_rebind(struct rtrs_server *server, uint64_t now_ms)
{
    bool is_due = now_ms >= server->next_bind_ms, is_any_left = false;

    if (is_due)
        server->next_bind_ms = now_ms + REBIND_MS;
    list_for_each (struct listener, listener, &server->listeners, link) {
        if (!listener->id && is_due)
            rebind(server, listener);
        is_any_left |= !listener->id;
    }
    return is_any_left;
}

void listeners_free(struct rtrs_server *server)
{
    list_for_each (struct listener, listener, &server->listeners, link)
        listener_free(listener);
}

static bool covers(const struct listener *listener, const struct rtrs_address *address)
{
    return listener->address.socket.ss_family == address->socket.ss_family &&
           rtrs_address_port(&listener->address) == rtrs_address_port(address) &&
           (address_is_wildcard(&listener->address) ||
            address_is_same_host(&listener->address, address));
}

bool rtrs_server_is_up_at(const struct rtrs_server *server, const struct rtrs_address *address)
{
    bool is_bound = false;

    list_for_each (struct listener, listener, &server->listeners, link)
        is_bound |= atomic_load(&listener->is_bound) && covers(listener, address);
    return address_is_up(address) && is_bound;
}
