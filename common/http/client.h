/* One JSON request and its reply. Calls share nothing, so any thread may make them. Redirects are
 * never followed, and a server on this machine is never reached through a proxy. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/error.h"
#include "common/units.h"

#define HTTP_CLIENT_REPLY_LIMIT_BYTES (8 * MIB)

struct http_call {
    const char *server; /* "http://HOST:PORT" or "https://HOST:PORT", or "unix:PATH" */
    const char *method;
    const char *path;    /* starts with '/', is already escaped, and may have a query */
    const char *token;   /* a bearer token, or NULL */
    const json_t *body;  /* or NULL */
    unsigned timeout_ms; /* for the whole call; not 0 */
    const char *ca_file; /* trusted in place of the system's CAs, or NULL */
    FILE *download;      /* takes the body of a 200, whatever its size; or NULL */
    const void *upload;  /* bytes in place of `body`, or NULL */
    size_t upload_bytes;

    /* With a pin (see common/net/pinned_key.h), the pin alone identifies the server, and no proxy
     * is used. */
    const char *pin, *own_key_file;
    unsigned connect_timeout_ms; /* includes the TLS handshake; with 0, only `timeout_ms` applies */
    struct http_connection *connection; /* a connection to reuse, or NULL */
};

/* Keeps a connection open between the calls of one thread. It starts zeroed. */
struct http_connection {
    void *curl;
};

void http_connection_close(struct http_connection *connection);

struct http_answer {
    int status;
    json_t *body; /* NULL if it was empty or not JSON */
    unsigned retry_after_seconds;
};

/* Returns 0 for any HTTP status; release the answer with http_answer_done(). Otherwise:
 *
 *   -ENOTCONN   could not connect, so nothing was sent
 *   -EINVAL     the server's address or the token is malformed, so nothing was sent
 *   -ETIMEDOUT  no answer in time; the request may have taken effect
 *   -EIO        the connection broke, or did not speak HTTP; it may have taken effect
 *   -EMSGSIZE   the reply is over the limit; it may have taken effect
 *   -ENOMEM */
int http_client_call(const struct http_call *call, struct http_answer *answer, struct error *error);

/* Harmless for a zeroed answer. */
void http_answer_done(struct http_answer *answer);

enum http_route {
    HTTP_ROUTE_INVALID,
    HTTP_ROUTE_LOCAL, /* loopback or a Unix socket */
    HTTP_ROUTE_TLS,
    HTTP_ROUTE_CLEAR, /* plain HTTP that may leave this machine */
};

/* Says how requests would travel to `server`. */
enum http_route http_client_route(const char *server);

/* -EINVAL for HTTP_ROUTE_INVALID. */
int http_client_check_server(const char *server, struct error *error);
