#include "host/drivers/nbd_connect.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/net/endpoint.h"

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000,
    KEEPALIVE_SECONDS = 10,
};

/* One address of one of the node's listeners. */
struct route {
    const struct attachment *attachment;
    const char *uri;
    const struct addrinfo *address; /* NULL for a Unix socket */
};

bool nbd_uri_needs_tls(const char *uri)
{
    return strncmp(uri, "nbds", strlen("nbds")) == 0;
}

/* libnbd reads a key only from a file, so the key goes into a file that exists only in memory.
 * Returns that file's descriptor. */
static int offer_key(struct nbd_handle *handle, const struct attachment *attachment)
{
    AUTO(close_fd) int fd = memfd_create("key", MFD_CLOEXEC);
    const json_t *tls = json_object_get(attachment->details, "tls");
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (dprintf(fd, "%s:%s\n", json_text(tls, "username"), json_text(tls, "key")) < 0 ||
        nbd_set_tls_psk_file(handle, path) < 0)
        return -1;
    return move_fd(&fd);
}

static int explain(const struct route *route, struct error *error)
{
    const char *name = json_text(route->attachment->details, "export_name"),
               *place = "a Unix socket";
    char text[ENDPOINT_TEXT_SIZE];

    if (route->address)
        place = endpoint_format(text, (const union endpoint *)route->address->ai_addr);
    error_format(error, "cannot connect over NBD to %s: %s", place,
                 nbd_get_error() ?: "the storage node hung up");
    for (char *secret = error->text; (secret = strstr(secret, name)); secret++)
        memset(secret, '*', strlen(name));
    return -ENOTCONN;
}

/* Every listener accepts TLS, whatever its URI says. For TCP we pass libnbd the address and not the
 * URI: it would send the URI's host as the TLS server name, and GnuTLS refuses a name that is an
 * IPv6 address or has an underscore. */
static int begin_connecting(struct nbd_handle *handle, const struct route *route,
                            enum nbd_client_kind kind)
{
    const struct addrinfo *address = route->address;

    if (kind == FOR_LIBNBD &&
        (nbd_set_tls(handle, LIBNBD_TLS_REQUIRE) < 0 ||
         nbd_set_tls_username(handle, json_text(json_object_get(route->attachment->details, "tls"),
                                                "username")) < 0))
        return -1;
    if (!address)
        return nbd_aio_connect_uri(handle, route->uri);
    return nbd_set_export_name(handle, json_text(route->attachment->details, "export_name"))
               ?: nbd_aio_connect(handle, address->ai_addr, address->ai_addrlen);
}

static int negotiate(struct nbd_handle *handle, const struct route *route,
                     enum nbd_client_kind kind, struct error *error)
{
    uint64_t deadline_ms = monotonic_ms() + CONNECT_TIMEOUT_MS;
    AUTO(close_fd) UNUSED int key_fd = offer_key(handle, route->attachment);
    int r = begin_connecting(handle, route, kind);

    while (r >= 0 && nbd_aio_is_connecting(handle)) {
        uint64_t now_ms = monotonic_ms();
        if (now_ms >= deadline_ms)
            return error_set(error, -ETIMEDOUT, "the storage node does not answer over NBD");
        r = nbd_poll(handle, deadline_ms - now_ms);
    }
    return r >= 0 && nbd_aio_is_ready(handle) ? 0 : explain(route, error);
}

/* Without keepalives, a client that only waits for replies would never learn that the node's
 * machine has restarted. */
static void keep_alive(int fd)
{
    const int on = 1, seconds = KEEPALIVE_SECONDS;

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));
}

static int open_handle(const struct route *route, enum nbd_client_kind kind,
                       struct nbd_handle **out, struct error *error)
{
    AUTO(nbd_attachment_close) struct nbd_handle *handle = nbd_create();

    if (!handle || nbd_set_request_structured_replies(handle, kind == FOR_LIBNBD) < 0 ||
        nbd_add_meta_context(handle, LIBNBD_CONTEXT_BASE_ALLOCATION) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    int r = negotiate(handle, route, kind, error);
    if (r == 0 && route->address && kind == FOR_LIBNBD)
        keep_alive(nbd_aio_get_fd(handle));
    if (r == 0) {
        *out = handle;
        handle = NULL;
    }
    return r;
}

/* On another machine than the node's, any program may be listening at the node's loopback address
 * or socket path. So even for the kernel, which cannot use TLS, a first connection with TLS has to
 * prove that the listener is the node. */
static int connect_by(const struct route *route, enum nbd_client_kind kind, struct nbd_handle **out,
                      struct error *error)
{
    AUTO(nbd_attachment_close) struct nbd_handle *proof = NULL;
    int r = kind == FOR_KERNEL_NBD ? open_handle(route, FOR_LIBNBD, &proof, error) : 0;

    return r < 0 ? r : open_handle(route, kind, out, error);
}

/* The URI is SCHEME://[USER@]HOST:PORT/NAME, with brackets around a HOST that has colons. */
static int resolve(const char *uri, struct addrinfo **addresses, struct error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    char authority[512] = "";

    sscanf(uri, "%*[^:]://%511[^/]", authority);
    char *at = strchr(authority, '@'), *host = at ? at + 1 : authority, *colon = strrchr(host, ':');
    if (!colon)
        return error_set(error, -EPROTO, "the API has sent an NBD URI without a host and a port");
    *colon = '\0';
    if (*host == '[') {
        host++;
        colon[-1] = '\0';
    }
    int code = getaddrinfo(host, colon + 1, &hints, addresses);
    if (code != 0)
        return error_set(error, -ENOTCONN, "cannot connect over NBD to %s: %s", host,
                         gai_strerror(code));
    return 0;
}

static int connect_to(const struct attachment *attachment, const char *uri,
                      enum nbd_client_kind kind, struct nbd_handle **out, struct error *error)
{
    struct route route = {attachment, uri, NULL};
    struct addrinfo *addresses = NULL;

    if (strstr(uri, "+unix://"))
        return connect_by(&route, kind, out, error);
    int r = resolve(uri, &addresses, error);
    if (r < 0)
        return r;
    for (route.address = addresses; route.address; route.address = route.address->ai_next) {
        r = connect_by(&route, kind, out, error);
        if (r == 0)
            break;
    }
    freeaddrinfo(addresses);
    return r;
}

int nbd_attachment_connect(const struct attachment *attachment, enum nbd_client_kind kind,
                           struct nbd_handle **handle, struct error *error)
{
    const json_t *uris = json_object_get(attachment->details, "uris");
    int r = error_set(error, -ENOTSUP,
                      "the storage node requires TLS, which the kernel's nbd driver lacks; map it "
                      "on the storage server, or use qemu or libnbd");

    for (size_t i = 0; r < 0 && i < json_array_size(uris); i++) {
        const char *uri = json_string_value(json_array_get(uris, i));
        if (uri && (kind == FOR_LIBNBD || !nbd_uri_needs_tls(uri)))
            r = connect_to(attachment, uri, kind, handle, error);
    }
    return r;
}

void nbd_attachment_close(struct nbd_handle **handle)
{
    nbd_close(*handle);
    *handle = NULL;
}
