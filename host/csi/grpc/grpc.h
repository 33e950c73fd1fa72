/* A gRPC server for unary calls on a Unix socket. It knows nothing of their messages. One thread
 * does all socket IO, and each call runs on a thread of its own. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum {
    GRPC_CALLS_MAX = 1024,
    /* A kubelet opens a connection for each call. Connections over the limit wait in the listener's
     * queue. */
    GRPC_CONNECTIONS_MAX = GRPC_CALLS_MAX,
    GRPC_REQUEST_MAX_BYTES = 128 * 1024,
};

enum grpc_status {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_NOT_FOUND = 5,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_ABORTED = 10,
    GRPC_OUT_OF_RANGE = 11,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

struct grpc_call {
    char path[128]; /* "/PACKAGE.SERVICE/METHOD" */
    const uint8_t *request;
    size_t request_bytes;
    atomic_bool is_abandoned; /* nobody waits for the answer any more */

    enum grpc_status status;
    struct error message; /* unless the status is GRPC_OK */
    uint8_t *reply;       /* from malloc(), or NULL for an empty one */
    size_t reply_bytes;
};

/* It may block. */
typedef void grpc_handler(void *context, struct grpc_call *call);

struct grpc_server;

int grpc_server_start(const char *socket_path, grpc_handler *handle, void *context,
                      struct grpc_server **server, struct error *error);

/* Closes all connections, and frees the server unless calls are still running. Returns whether it
 * has freed it; if not, the process has to exit. */
bool grpc_server_stop(struct grpc_server *server);
