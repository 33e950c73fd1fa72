#include "host/export.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/clock.h"

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000
};

bool export_needs_tls(const char *uri)
{
    return strncmp(uri, "nbds", strlen("nbds")) == 0;
}

/* libnbd reads a key only from a file, and this one exists only in memory. */
static int offer_key(struct nbd_handle *handle, const struct attachment *attachment)
{
    AUTO(close_fd) int fd = memfd_create("key", MFD_CLOEXEC);
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (dprintf(fd, "%s:%s\n", attachment->tls_username, attachment->tls_key) < 0 ||
        nbd_set_tls_psk_file(handle, path) < 0)
        return -1;
    return move_fd(&fd);
}

static int explain(const struct attachment *attachment, struct error *error)
{
    const char *name = attachment->export_name;

    error_format(error, "cannot connect over NBD: %s",
                 nbd_get_error() ?: "the storage node hung up");
    for (char *secret = error->text; (secret = strstr(secret, name)); secret++)
        memset(secret, '*', strlen(name));
    return -ENOTCONN;
}

/* Every listener takes TLS, so any URI can be given the scheme for it. */
static int begin_connecting(struct nbd_handle *handle, const struct attachment *attachment,
                            const char *uri, enum export_user user)
{
    char secure[PATH_MAX];

    if (user == EXPORT_FOR_KERNEL || export_needs_tls(uri))
        return nbd_aio_connect_uri(handle, uri);
    snprintf(secure, sizeof(secure), "nbds%s", uri + strnlen(uri, strlen("nbd")));
    return nbd_set_tls_username(handle, attachment->tls_username)
               ?: nbd_aio_connect_uri(handle, secure);
}

static int negotiate(struct nbd_handle *handle, const struct attachment *attachment,
                     const char *uri, enum export_user user, struct error *error)
{
    uint64_t deadline_ms = monotonic_ms() + CONNECT_TIMEOUT_MS;
    AUTO(close_fd) UNUSED int key_fd = offer_key(handle, attachment);
    int r = begin_connecting(handle, attachment, uri, user);

    while (r >= 0 && nbd_aio_is_connecting(handle)) {
        uint64_t now_ms = monotonic_ms();
        if (now_ms >= deadline_ms)
            return error_set(error, -ETIMEDOUT, "the storage node does not answer over NBD");
        r = nbd_poll(handle, deadline_ms - now_ms);
    }
    return r >= 0 && nbd_aio_is_ready(handle) ? 0 : explain(attachment, error);
}

static int connect_to(const struct attachment *attachment, const char *uri, enum export_user user,
                      struct nbd_handle **out, struct error *error)
{
    AUTO(export_close) struct nbd_handle *handle = nbd_create();

    if (!handle || nbd_set_request_structured_replies(handle, user == EXPORT_FOR_LIBNBD) < 0 ||
        nbd_add_meta_context(handle, LIBNBD_CONTEXT_BASE_ALLOCATION) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    int r = negotiate(handle, attachment, uri, user, error);
    if (r == 0) {
        *out = handle;
        handle = NULL;
    }
    return r;
}

/* On another machine, anything may listen at the node's loopback address or socket path. */
static int connect_for_kernel(const struct attachment *attachment, const char *uri,
                              struct nbd_handle **out, struct error *error)
{
    AUTO(export_close) struct nbd_handle *proof = NULL;
    int r = connect_to(attachment, uri, EXPORT_FOR_LIBNBD, &proof, error);

    return r < 0 ? r : connect_to(attachment, uri, EXPORT_FOR_KERNEL, out, error);
}

int export_connect(const struct attachment *attachment, enum export_user user,
                   struct nbd_handle **handle, struct error *error)
{
    int r = error_set(error, -ENOTSUP,
                      "the storage node requires TLS, which the kernel's nbd driver lacks; map it "
                      "on the storage server, or use qemu or libnbd");

    for (size_t i = 0; r < 0 && i < json_array_size(attachment->uris); i++) {
        const char *uri = json_string_value(json_array_get(attachment->uris, i));
        if (uri && user == EXPORT_FOR_LIBNBD)
            r = connect_to(attachment, uri, user, handle, error);
        else if (uri && !export_needs_tls(uri))
            r = connect_for_kernel(attachment, uri, handle, error);
    }
    return r;
}

void export_close(struct nbd_handle **handle)
{
    nbd_close(*handle);
    *handle = NULL;
}
