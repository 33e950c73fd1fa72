#include "common/http/server.h"

#include <poll.h>
#include <string.h>

#include "common/http/connections.h"
#include "common/http/response.h"
#include "common/log.h"
#include "common/net/bytes.h"
#include "common/net/server_certificate.h"
#include "common/net/socket_deadline.h"
#include "common/os/resource_limit.h"
#include "common/units.h"

/* An oversized body up to this size is read and dropped. Closing the connection on a client that
 * is still sending would reset it, and the client would never see the reason. */
#define DRAINED_BODY_MAX_BYTES (64 * MIB)

/* libmicrohttpd counts an evicted connection until its thread has ended. */
enum {
    CLOSING_CONNECTIONS_MAX = 256
};

struct http_server {
    struct http_server_config config;
    struct MHD_Daemon *daemon;
    struct socket_deadlines timer;
    struct http_peers peers;
};

struct client {
    struct socket_deadline deadline;
    struct http_peer peer;
};

struct transfer {
    struct http_exchange exchange;
    bool has_headers;
};

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static gnutls_session_t tls_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

/* NULL on a Unix socket. */
static const union endpoint *address_of(const struct http_server *server,
                                        struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);

    return !server->config.address.socket_path && peer ? (const union endpoint *)peer->client_addr
                                                       : NULL;
}

static struct client *add_client(struct http_server *server, struct MHD_Connection *connection)
{
    const union endpoint *address = address_of(server, connection);
    struct client *client = calloc(1, sizeof(*client));

    if (!client)
        return NULL;
    client->deadline.fd = client->peer.fd =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    list_init(&client->deadline.link);
    socket_deadline_arm(&server->timer, &client->deadline);
    if (address)
        endpoint_format_host(client->peer.group_name, address);
    if (http_peers_add(&server->peers, &client->peer) && server->config.evictions)
        ++*server->config.evictions;
    return client;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = context;
    struct client *client = *socket_context;

    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (server->config.has_one_client)
            certificate_demand_of_client(tls_of(connection));
        *socket_context = add_client(server, connection);
    } else if (client) {
        socket_deadline_disarm(&server->timer, &client->deadline);
        http_peers_remove(&server->peers, &client->peer);
        free(client);
    }
}

/* Only this callback sees the target before libmicrohttpd decodes it as a whole. */
static void *on_first_line(void *context, const char *target, struct MHD_Connection *connection)
{
    struct http_server *server = context;
    /* Check on every request, since another key may have become the trusted one after the
     * handshake. */
    bool is_let_in = client_of(connection) && (!server->config.has_one_client ||
                                               certificate_client_is_trusted(tls_of(connection)));
    struct transfer *transfer = is_let_in ? calloc(1, sizeof(*transfer)) : NULL;

    if (!transfer)
        return NULL;
    socket_deadline_arm(&server->timer, &client_of(connection)->deadline);
    transfer->exchange.context = server->config.context;
    http_exchange_set_target(&transfer->exchange, target ? target : "");
    return transfer;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **request_context,
                         UNUSED enum MHD_RequestTerminationCode reason)
{
    struct http_server *server = context;
    struct transfer *transfer = *request_context;

    if (!transfer)
        return;
    if (!transfer->exchange.is_vital)
        http_peers_set_idle(&server->peers, &client_of(connection)->peer, transfer->exchange.user);
    http_exchange_done(&transfer->exchange);
    free(transfer);
    *request_context = NULL;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static void refuse_body(struct http_exchange *exchange, size_t limit)
{
    problem_format(&exchange->problem, 413, "body_too_large",
                   "The body is larger than the limit of %zu bytes.", limit);
}

static void identify(const struct http_server *server, struct MHD_Connection *connection,
                     struct http_exchange *exchange)
{
    const char *id = header(connection, HTTP_HEADER_REQUEST_ID);
    const union endpoint *address = address_of(server, connection);

    if (server->config.takes_request_ids && id && id_is_valid(id, "req"))
        memcpy(exchange->id, id, ID_SIZE);
    else
        id_generate(exchange->id, "req");
    if (address)
        endpoint_format(exchange->peer, address);
}

static enum MHD_Result accept_headers(struct MHD_Connection *connection,
                                      struct http_exchange *exchange, size_t limit)
{
    const char *length = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    bool client_waits = header(connection, MHD_HTTP_HEADER_EXPECT);
    uint64_t most = client_waits ? limit : DRAINED_BODY_MAX_BYTES, count;

    exchange->authorization = header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
    exchange->if_match = header(connection, MHD_HTTP_HEADER_IF_MATCH);
    if (!length || parse_count(length, 0, most, &count) != -ERANGE)
        return MHD_YES;
    refuse_body(exchange, limit);
    return http_respond(connection, exchange);
}

static enum MHD_Result accept_bytes(struct http_exchange *exchange, const char *bytes, size_t count,
                                    size_t limit)
{
    if (count > limit - exchange->body_count)
        refuse_body(exchange, limit);
    if (exchange->problem.status)
        return MHD_YES;
    return bytes_append(&exchange->body_bytes, &exchange->body_count, bytes, count) ? MHD_YES
                                                                                    : MHD_NO;
}

static void run_handler(const struct http_server *server, struct http_exchange *exchange)
{
    log_set_request(exchange->id);
    int r = server->config.handle(exchange);

    if (r >= 0 && exchange->status) {
        exchange->problem.status = 0;
    } else if (!exchange->problem.status) {
        log_error("a %.16s request failed: %s", exchange->method, strerror(-r));
        problem_format(&exchange->problem, 500, "internal_error",
                       "The server failed. Its log has the cause.");
    }
    log_set_request(NULL);
}

/* The pause ends early if the client hangs up, or if the connection is shut down. */
static void hold_back(struct http_server *server, struct client *client,
                      const struct http_exchange *exchange)
{
    http_peers_set_idle(&server->peers, &client->peer, exchange->user);
    if (exchange->pause_ms)
        poll(&(struct pollfd){client->peer.fd, .events = POLLRDHUP}, 1, (int)exchange->pause_ms);
}

static enum MHD_Result answer(struct http_server *server, struct MHD_Connection *connection,
                              struct http_exchange *exchange)
{
    struct client *client = client_of(connection);

    if (!http_peers_set_busy(&server->peers, &client->peer))
        return MHD_NO;
    socket_deadline_disarm(&server->timer, &client->deadline);
    if (!exchange->problem.status)
        run_handler(server, exchange);
    else if (server->config.note_malformed)
        server->config.note_malformed(exchange);
    if (exchange->is_expendable)
        hold_back(server, client, exchange);
    if (!exchange->is_download)
        socket_deadline_arm(&server->timer, &client->deadline);
    else
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  (unsigned)HTTP_PEER_TIMEOUT_SECONDS);
    return http_respond(connection, exchange);
}

/* Called once with the headers, once for each piece of the body, and once at the end. */
static enum MHD_Result on_progress(void *context, struct MHD_Connection *connection,
                                   UNUSED const char *path, const char *method,
                                   UNUSED const char *version, const char *bytes, size_t *count,
                                   void **request_context)
{
    struct http_server *server = context;
    struct transfer *transfer = *request_context;

    if (!transfer)
        return MHD_NO;
    struct http_exchange *exchange = &transfer->exchange;
    if (!transfer->has_headers) {
        transfer->has_headers = true;
        exchange->method = method;
        identify(server, connection, exchange);
        return accept_headers(connection, exchange, server->config.body_max_bytes);
    }
    if (*count) {
        enum MHD_Result accepted =
            accept_bytes(exchange, bytes, *count, server->config.body_max_bytes);
        *count = 0;
        return accepted;
    }
    return answer(server, connection, exchange);
}

/* The daemon owns the listener once it has started. */
static struct MHD_Daemon *start_daemon(struct http_server *server, int listener)
{
    unsigned tls = server->config.has_tls ? MHD_USE_TLS : 0;

    // clang-format off
    return MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | tls,
        0, NULL, NULL, on_progress, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(HTTP_CONNECTIONS_MAX + CLOSING_CONNECTIONS_MAX),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HTTP_HEADERS_MAX_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_first_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        tls ? MHD_OPTION_HTTPS_CERT_CALLBACK2 : MHD_OPTION_END, certificate_retrieve,
        MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA",
        MHD_OPTION_END);
    // clang-format on
}

int http_server_start(const struct http_server_config *config, struct http_server **server,
                      struct error *error)
{
    AUTO(close_fd) int listener = listen_on(&config->address, error);

    if (listener < 0)
        return listener;
    raise_to_hard_limit(RLIMIT_NOFILE);
    struct http_server *started = calloc(1, sizeof(*started));
    if (started && socket_deadlines_start(&started->timer, HTTP_PEER_TIMEOUT_SECONDS * 1000) == 0) {
        started->config = *config;
        started->config.body_max_bytes = config->body_max_bytes ?: HTTP_BODY_MAX_BYTES;
        http_peers_init(&started->peers, HTTP_CONNECTIONS_MAX);
        started->daemon = start_daemon(started, listener);
        if (started->daemon) {
            move_fd(&listener);
            *server = started;
            return 0;
        }
        socket_deadlines_stop(&started->timer);
    }
    free(started);
    return error_set(error, -ENOMEM,
                     "cannot start the HTTP server: out of memory, threads or file descriptors");
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    if (server->config.address.socket_path && !server->config.address.inherited_fd)
        unlink(server->config.address.socket_path);
    MHD_stop_daemon(server->daemon);
    socket_deadlines_stop(&server->timer);
    free(server);
}
