#include "common/http/response.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Printable ASCII is valid JSON text wherever it was cut, and harmless on a terminal. */
static void mask_unprintable(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~')
            *c = '?';
    }
}

/* As RFC 9457 has it. The detail may quote any bytes that a client sent. */
static json_t *problem_to_json(const struct problem *problem)
{
    struct error detail = problem->detail;

    mask_unprintable(detail.text);
    return json_pack("{ss ss si ss ss}", "type", "about:blank", "title",
                     MHD_get_reason_phrase_for(problem->status), "status", (int)problem->status,
                     "code", problem->code, "detail", detail.text);
}

static struct MHD_Response *with_type(struct MHD_Response *response, const char *type)
{
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    return response;
}

static struct MHD_Response *from_reply(struct http_exchange *exchange, const char *type)
{
    if (http_render_reply(exchange) < 0)
        return NULL;
    char *text = exchange->reply_text;
    if (!text)
        return MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);

    size_t length = strlen(text);
    text[length] = '\n';
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(length + 1, text, free);
    if (response)
        exchange->reply_text = NULL;
    return with_type(response, type);
}

static struct MHD_Response *from_document(struct http_document *document)
{
    struct MHD_Response *response = NULL;
    struct stat status;

    if (fstat(document->fd, &status) == 0)
        response = MHD_create_response_from_fd64(status.st_size, document->fd);
    if (response)
        move_fd(&document->fd);
    return with_type(response, document->type);
}

static struct MHD_Response *make_response(struct http_exchange *exchange)
{
    const struct problem *problem = &exchange->problem;

    if (!problem->status)
        return exchange->document.type ? from_document(&exchange->document)
                                       : from_reply(exchange, "application/json");
    if (http_reply(exchange, problem->status, problem_to_json(problem)) < 0)
        return NULL;
    return from_reply(exchange, "application/problem+json");
}

static void add_headers(struct MHD_Response *response, const struct http_exchange *exchange)
{
    char seconds[16];

    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, HTTP_HEADER_REQUEST_ID, exchange->id);
    if (*exchange->etag && !exchange->problem.status)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ETAG, exchange->etag);
    if (exchange->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, exchange->allowed_methods);
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    snprintf(seconds, sizeof(seconds), "%u", exchange->retry_after_seconds);
    if (exchange->retry_after_seconds)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, seconds);
}

enum MHD_Result http_respond(struct MHD_Connection *connection, struct http_exchange *exchange)
{
    struct MHD_Response *response = make_response(exchange);

    if (!response)
        return MHD_NO;
    add_headers(response, exchange);
    enum MHD_Result queued = MHD_queue_response(connection, exchange->status, response);
    MHD_destroy_response(response);
    return queued;
}
