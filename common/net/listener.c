#include "common/net/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "common/file.h"

#define UNIX_SCHEME "unix:"

int listen_address_parse(const char *text, uint16_t default_port, struct listen_address *address)
{
    bool is_unix = strncmp(text, UNIX_SCHEME, strlen(UNIX_SCHEME)) == 0;

    *address = (struct listen_address){.socket_path = is_unix ? text + strlen(UNIX_SCHEME) : NULL};
    return is_unix ? 0 : endpoint_parse(text, default_port, &address->endpoint);
}

static int inherit(int fd, struct listen_address *address, struct error *error)
{
    socklen_t length = sizeof(address->endpoint);

    *address = (struct listen_address){.inherited_fd = fd};
    if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) > 0)
        address->socket_path = "(from systemd)";
    else if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, true, 0) <= 0 ||
             getsockname(fd, &address->endpoint.any, &length) < 0)
        return error_set(
            error, -EINVAL,
            "systemd has passed a socket that is not one of ListenStream= and Accept=no");
    set_nonblocking(fd, true);
    return 0;
}

int listen_addresses_inherit(struct listen_address *addresses, size_t capacity, struct error *error)
{
    int r = 0, count = sd_listen_fds(false);

    if (count < 0)
        return error_set(error, count, "cannot take systemd's sockets: %s", strerror(-count));
    if ((size_t)count > capacity)
        return error_set(error, -EINVAL, "systemd has passed over %zu sockets", capacity);
    for (int i = 0; r == 0 && i < count; i++)
        r = inherit(SD_LISTEN_FDS_START + i, &addresses[i], error);
    return r ?: count;
}

bool listen_address_is_local(const struct listen_address *address)
{
    return address->socket_path || endpoint_is_loopback(&address->endpoint);
}

static int open_stream(int family)
{
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int listen_on_tcp(const struct listen_address *address, struct error *error)
{
    const union endpoint *endpoint = &address->endpoint;
    AUTO(close_fd) int fd = open_stream(endpoint->any.sa_family);
    char text[ENDPOINT_TEXT_SIZE];
    const int on = 1;

    endpoint_format(text, endpoint);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        (!address->may_be_absent ||
         setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) == 0) &&
        bind(fd, &endpoint->any, endpoint_length(endpoint)) == 0 && listen(fd, SOMAXCONN) == 0)
        return move_fd(&fd);
    if (errno == EADDRINUSE)
        return error_set(error, -errno,
                         "cannot listen on %s: the port is in use; stop the program that holds it "
                         "(ss -ltnp shows which), or choose another port",
                         text);
    return error_set(error, -errno, "cannot listen on %s: %m; choose another address or port",
                     text);
}

static int remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST,
                         "cannot listen on %s: it is not a socket; choose another path", path);

    AUTO(close_fd) int probe = open_stream(AF_UNIX);
    if (connect(probe, address, sizeof(*address)) == 0 || errno == EAGAIN)
        return error_set(error, -EADDRINUSE,
                         "cannot listen on %s: the socket is in use; stop the program that holds "
                         "it, or choose another path",
                         path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return error_set(error, -errno, "cannot replace the socket %s: %m", path);
    return 0;
}

static int listen_on_unix(const char *path, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);

    if (length == 0 || length >= sizeof(address.sun_path))
        return error_set(error, -EINVAL,
                         "cannot listen on '%.200s': a socket's path must have 1 to %zu bytes",
                         path, sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, length + 1);
    int r = remove_stale_socket(&address, error);
    if (r < 0)
        return r;

    /* Nobody can connect before listen(), so the mode is set in time. */
    AUTO(close_fd) int fd = open_stream(AF_UNIX);
    if (fd < 0 || bind(fd, &address, sizeof(address)) < 0 || chmod(path, 0600) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_set(error, -errno, "cannot listen on %s: %m", path);
    return move_fd(&fd);
}

int listen_on(const struct listen_address *address, struct error *error)
{
    if (address->inherited_fd)
        return address->inherited_fd;
    return address->socket_path ? listen_on_unix(address->socket_path, error)
                                : listen_on_tcp(address, error);
}
