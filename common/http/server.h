/* A JSON server on libmicrohttpd. Each connection has a thread, so the handler may block, and it
 * runs on several threads at once:
 *
 *     static int handle(struct http_exchange *exchange)
 *     {
 *         if (http_route_matches(exchange, "PUT", "/v1/volumes/{id}"))
 *             return put_volume(exchange, exchange->parameters[0]);
 *         return http_fail_unrouted(exchange);
 *     }
 */
#pragma once

#include "common/http/exchange.h"
#include "common/net/listener.h"

enum {
    HTTP_BODY_MAX_BYTES = 64 * 1024,
    HTTP_HEADERS_MAX_BYTES = 32 * 1024,
    HTTP_CONNECTIONS_MAX = 1024, /* beyond that, an idle one makes room; see connections.h */
    /* A client has this long for each of three steps: sending a request's first line, sending the
     * rest, and reading the answer. */
    HTTP_PEER_TIMEOUT_SECONDS = 10,
};

struct http_server_config {
    struct listen_address address;
    http_handler *handle;
    void *context;
    bool has_tls;           /* with what certificate_load() has read */
    bool has_one_client;    /* accept only the client that certificate_trust_client() names */
    size_t body_max_bytes;  /* 0 for HTTP_BODY_MAX_BYTES */
    bool takes_request_ids; /* its clients are trusted to choose their requests' IDs */

    /* Optional. Sees each request that is refused before its handler, and may set what a handler
     * sets. */
    void (*note_malformed)(struct http_exchange *exchange);
    _Atomic uint64_t *evictions; /* counts the connections that have made room; or NULL */
};

struct http_server;

/* The server's threads inherit the caller's signal mask. The socket's path must outlive the server.
 * This raises the soft limit on descriptors, since the connections alone would use up the usual
 * limit. */
int http_server_start(const struct http_server_config *config, struct http_server **server,
                      struct error *error);

/* Drops all connections, waits for running handlers, and removes its own Unix socket. Accepts NULL.
 */
void http_server_stop(struct http_server *server);
