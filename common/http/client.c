#include "common/http/client.h"

#include <assert.h>
#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "common/log.h"
#include "common/net/bytes.h"
#include "common/net/endpoint.h"

#define UNIX_PREFIX "unix:"

struct transfer {
    CURL *curl;
    bool is_kept;
    struct curl_slist *headers;
    char *reply;
    size_t reply_bytes;
    FILE *download;
    bool connected;
    bool reply_too_long;
    char detail[CURL_ERROR_SIZE];
};

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static const char *socket_path(const char *server)
{
    size_t length = strlen(UNIX_PREFIX);

    return strncmp(server, UNIX_PREFIX, length) == 0 ? server + length : NULL;
}

static bool host_is_loopback(const char *host)
{
    union endpoint endpoint;

    /* libcurl answers for "localhost" itself, without asking a resolver. */
    return strcasecmp(host, "localhost") == 0 ||
           (endpoint_parse(host, 1, &endpoint) == 0 && endpoint_is_loopback(&endpoint));
}

static enum http_route route_to(const char *scheme, const char *host)
{
    bool tls = strcmp(scheme, "https") == 0;

    if (!tls && strcmp(scheme, "http") != 0)
        return HTTP_ROUTE_INVALID;
    if (host_is_loopback(host))
        return HTTP_ROUTE_LOCAL;
    return tls ? HTTP_ROUTE_TLS : HTTP_ROUTE_CLEAR;
}

enum http_route http_client_route(const char *server)
{
    const char *path = socket_path(server);
    enum http_route route = HTTP_ROUTE_INVALID;
    char *scheme = NULL, *host = NULL;

    if (path) {
        bool fits = *path && strlen(path) < sizeof((struct sockaddr_un){0}.sun_path);
        return fits ? HTTP_ROUTE_LOCAL : HTTP_ROUTE_INVALID;
    }
    /* Let libcurl's own parser say what the host is, since libcurl makes the connection. A query or
     * a fragment is refused, because it would swallow the path that we append. */
    CURLU *url = strpbrk(server, "?#") ? NULL : curl_url();
    if (url && curl_url_set(url, CURLUPART_URL, server, CURLU_DISALLOW_USER) == CURLUE_OK &&
        curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
        curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK)
        route = route_to(scheme, host);
    curl_free(scheme);
    curl_free(host);
    curl_url_cleanup(url);
    return route;
}

int http_client_check_server(const char *server, struct error *error)
{
    if (http_client_route(server) != HTTP_ROUTE_INVALID)
        return 0;
    return error_set(
        error, -EINVAL,
        "'%s' is not http://HOST:PORT, https://HOST:PORT or unix:PATH with a path of at "
        "most 107 bytes",
        server);
}

static void transfer_done(struct transfer *transfer)
{
    if (!transfer->is_kept)
        curl_easy_cleanup(transfer->curl);
    else if (transfer->curl)
        curl_easy_reset(transfer->curl);
    curl_slist_free_all(transfer->headers);
    free(transfer->reply);
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t length = size * count;
    long status = 0;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (transfer->download && status == 200)
        return fwrite(bytes, 1, length, transfer->download);
    transfer->reply_too_long = length > HTTP_CLIENT_REPLY_LIMIT_BYTES - transfer->reply_bytes;
    if (transfer->reply_too_long || length == 0)
        return 0;
    return bytes_append(&transfer->reply, &transfer->reply_bytes, bytes, length) ? length : 0;
}

/* libcurl calls this after the TLS handshake and before the first byte of the request. */
static int note_connection(void *context, UNUSED char *peer, UNUSED char *local,
                           UNUSED int peer_port, UNUSED int local_port)
{
    ((struct transfer *)context)->connected = true;
    return CURL_PREREQFUNC_OK;
}

static bool set_destination(CURL *curl, const struct http_call *call, enum http_route route)
{
    const char *path = socket_path(call->server);
    const char *base = path ? "http://localhost" : call->server;
    int length = strlen(base);
    char *url;

    while (base[length - 1] == '/')
        length--;
    if (asprintf(&url, "%.*s%s", length, base, call->path) < 0)
        return false;
    bool ok =
        !curl_easy_setopt(curl, CURLOPT_URL, url) &&
        !curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L) &&
        !curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, path) &&
        !curl_easy_setopt(curl, CURLOPT_PROXY, route == HTTP_ROUTE_LOCAL || call->pin ? "" : NULL);
    free(url);
    return ok;
}

static bool add_header(struct transfer *transfer, const char *line)
{
    struct curl_slist *headers = curl_slist_append(transfer->headers, line);

    if (!headers)
        return false;
    transfer->headers = headers;
    return !curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
}

static bool set_body(struct transfer *transfer, const json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    bool ok = text && !curl_easy_setopt(transfer->curl, CURLOPT_COPYPOSTFIELDS, text) &&
              add_header(transfer, "Content-Type: application/json") &&
              add_header(transfer, "Expect:");

    free(text);
    return ok;
}

static bool set_upload(struct transfer *transfer, const struct http_call *call)
{
    return !curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDSIZE, (long)call->upload_bytes) &&
           !curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDS, call->upload) &&
           add_header(transfer, "Content-Type: application/octet-stream") &&
           add_header(transfer, "Expect:");
}

/* libcurl checks a pin even when it is told to check neither the chain nor the name. */
static bool set_keys(CURL *curl, const struct http_call *call)
{
    char pin[64];

    snprintf(pin, sizeof(pin), "sha256//%s", call->pin);
    return !curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, pin) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L) &&
           !curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) &&
           !curl_easy_setopt(curl, CURLOPT_CAPATH, NULL) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_SESSIONID_CACHE, 0L) &&
           !curl_easy_setopt(curl, CURLOPT_SSLCERT, call->own_key_file);
}

static bool pass_on_request_id(struct transfer *transfer)
{
    char line[64];

    if (!log_request())
        return true;
    snprintf(line, sizeof(line), "X-Request-Id: %s", log_request());
    return add_header(transfer, line);
}

static bool set_authorities(CURL *curl, const char *ca_file)
{
    return !ca_file || (!curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file) &&
                        !curl_easy_setopt(curl, CURLOPT_CAPATH, NULL));
}

static bool set_options(struct transfer *transfer, const struct http_call *call)
{
    CURL *curl = transfer->curl;

    return pass_on_request_id(transfer) && set_authorities(curl, call->ca_file) &&
           (!call->pin || set_keys(curl, call)) && (!call->upload || set_upload(transfer, call)) &&
           !curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)call->connect_timeout_ms) &&
           !curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method) &&
           !curl_easy_setopt(curl, CURLOPT_HTTPAUTH, call->token ? CURLAUTH_BEARER : 0L) &&
           !curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, call->token) &&
           !curl_easy_setopt(curl, CURLOPT_USERAGENT, "berth/" BERTH_VERSION) &&
           !curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)call->timeout_ms) &&
           !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->detail) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer) &&
           !curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, note_connection) &&
           !curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
}

static int explain_failure(const struct transfer *transfer, const struct http_call *call,
                           CURLcode code, struct error *error)
{
    const char *detail = *transfer->detail ? transfer->detail : curl_easy_strerror(code);
    long os_errno = 0;

    if (!transfer->connected) {
        curl_easy_getinfo(transfer->curl, CURLINFO_OS_ERRNO, &os_errno);
        if (code == CURLE_COULDNT_CONNECT && os_errno)
            detail = strerror(os_errno);
        return error_set(error, -ENOTCONN, "cannot connect to %s: %s", call->server, detail);
    }
    if (transfer->reply_too_long)
        return error_set(error, -EMSGSIZE, "the reply of %s is longer than %u MiB", call->server,
                         (unsigned)(HTTP_CLIENT_REPLY_LIMIT_BYTES / MIB));
    return error_set(error, code == CURLE_OPERATION_TIMEDOUT ? -ETIMEDOUT : -EIO,
                     "no answer from %s: %s", call->server, detail);
}

/* A line break in a token would start a header of its own. */
static bool fits_in_header(const char *token)
{
    while (isgraph((unsigned char)*token))
        token++;
    return *token == '\0';
}

static CURL *take_handle(struct http_connection *connection)
{
    if (connection && !connection->curl)
        connection->curl = curl_easy_init();
    return connection ? connection->curl : curl_easy_init();
}

void http_connection_close(struct http_connection *connection)
{
    curl_easy_cleanup(connection->curl);
    connection->curl = NULL;
}

int http_client_call(const struct http_call *call, struct http_answer *answer, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    enum http_route route = http_client_route(call->server);
    curl_off_t retry_after = 0;
    long status = 0;

    assert(call->timeout_ms > 0 && call->path[0] == '/');
    if (http_client_check_server(call->server, error) < 0)
        return -EINVAL;
    if (call->token && !fits_in_header(call->token))
        return error_set(error, -EINVAL, "the token holds a character that no token has");

    pthread_once(&once, start_curl);
    AUTO(transfer_done)
    struct transfer transfer = {take_handle(call->connection), .is_kept = call->connection,
                                .download = call->download};
    if (!transfer.curl || !set_destination(transfer.curl, call, route) ||
        !set_options(&transfer, call) || (call->body && !set_body(&transfer, call->body)))
        return error_set(error, -ENOMEM, "out of memory");

    CURLcode code = curl_easy_perform(transfer.curl);
    if (code != CURLE_OK)
        return explain_failure(&transfer, call, code, error);
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(transfer.curl, CURLINFO_RETRY_AFTER, &retry_after);
    answer->retry_after_seconds = MIN(MAX(retry_after, 0), UINT16_MAX);
    answer->status = status;
    answer->body = json_loadb(transfer.reply, transfer.reply_bytes, 0, NULL);
    return 0;
}

void http_answer_done(struct http_answer *answer)
{
    json_decref(answer->body);
    answer->body = NULL;
}
