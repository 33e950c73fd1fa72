/* One client's HTTP/2 connection, and the calls on it. Only the server's thread may call these
 * functions. */
#pragma once

#include <poll.h>

#include "common/mailbox.h"
#include "host/csi/grpc/grpc.h"

/* What all connections share. */
struct dispatcher {
    grpc_handler *handle;
    void *context;
    struct mailbox finished;
    unsigned call_count; /* includes calls whose connection has closed */
};

struct connection;

/* Takes over the socket. Returns NULL if memory runs out. */
struct connection *connection_new(struct dispatcher *dispatcher, int fd);
void connection_free(struct connection *connection);

struct pollfd connection_interest(const struct connection *connection);

/* Reads and writes what it can without waiting. Returns false once the connection has ended. */
bool connection_work(struct connection *connection);
