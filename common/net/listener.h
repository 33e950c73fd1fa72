/* Listening stream sockets. */
#pragma once

#include "common/error.h"
#include "common/net/endpoint.h"

struct listen_address {
    const char *socket_path; /* a Unix socket, or NULL for `endpoint` */
    union endpoint endpoint;
    int inherited_fd;   /* the socket that systemd has passed for this address, or 0 */
    bool may_be_absent; /* no interface needs to have the address yet */
};

/* Takes "unix:PATH", or what endpoint_parse() takes; otherwise -EINVAL. `socket_path` points into
 * `text`. */
int listen_address_parse(const char *text, uint16_t default_port, struct listen_address *address);

/* Describes the sockets that systemd has passed, and returns their number. */
int listen_addresses_inherit(struct listen_address *addresses, size_t capacity,
                             struct error *error);

/* Whether only this machine can connect to it. */
bool listen_address_is_local(const struct listen_address *address);

/* Returns a descriptor that does not block. A Unix socket gets mode 0600 and replaces one that
 * nobody listens on. */
int listen_on(const struct listen_address *address, struct error *error);
