/* One client's HTTP/2 connection, and the calls on it. For the server's thread. */
#pragma once

#include <poll.h>

#include "common/mailbox.h"
#include "host/csi/grpc/grpc.h"

/* What all connections share. */
struct dispatcher {
    grpc_handler *handle;
    void *context;
    struct mailbox finished;
    unsigned call_count; /* with those whose connection has gone */
};

struct connection;

/* Takes over the socket. NULL without memory. */
struct connection *connection_new(struct dispatcher *dispatcher, int fd);
void connection_free(struct connection *connection);

struct pollfd connection_interest(const struct connection *connection);

/* Reads and writes what it can without waiting. Returns false once the connection has ended. */
bool connection_work(struct connection *connection);
