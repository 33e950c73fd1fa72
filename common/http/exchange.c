#include "common/http/exchange.h"

#include <microhttpd.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"

int http_reply(struct http_exchange *exchange, unsigned status, json_t *body)
{
    if (!body && status != MHD_HTTP_NO_CONTENT)
        return -ENOMEM;
    json_decref(exchange->reply);
    free(exchange->reply_text);
    exchange->reply_text = NULL;
    exchange->status = status;
    exchange->reply = body;
    return 0;
}

int http_render_reply(struct http_exchange *exchange)
{
    if (!exchange->reply)
        return 0;
    /* A double is exact to 15 digits. With more, 1.1 would be written as 1.1000000000000001. */
    exchange->reply_text = json_dumps(exchange->reply, JSON_REAL_PRECISION(15));
    json_decref(exchange->reply);
    exchange->reply = NULL;
    return exchange->reply_text ? 0 : -ENOMEM;
}

void http_release_hold(struct http_exchange *exchange)
{
    if (exchange->hold.release)
        exchange->hold.release(exchange->hold.object);
    exchange->hold = (struct http_hold){0};
}

int http_reply_file(struct http_exchange *exchange, const char *type, int fd)
{
    exchange->status = MHD_HTTP_OK;
    exchange->document = (struct http_document){type, fd};
    return 0;
}

int http_reply_bytes(struct http_exchange *exchange, const char *type, const void *bytes,
                     size_t count)
{
    AUTO(close_fd) int fd = memfd_create("reply", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : write_whole(fd, bytes, count);

    return r < 0 ? r : http_reply_file(exchange, type, move_fd(&fd));
}

void http_exchange_done(struct http_exchange *exchange)
{
    json_decref(exchange->body);
    json_decref(exchange->reply);
    free(exchange->reply_text);
    free(exchange->body_bytes);
    http_release_hold(exchange);
    if (exchange->document.type)
        close_fd(&exchange->document.fd);
}

int http_fields(struct http_exchange *exchange, struct json_fields *fields)
{
    struct error error;
    int r = json_parse_object(exchange->body_bytes, exchange->body_count, &exchange->body, &error);

    *fields = json_fields_of(exchange->body);
    return r < 0 ? http_fail(exchange, 400, "invalid_request", "%s", error.text) : 0;
}

int http_fields_finish(struct http_exchange *exchange, struct json_fields *fields)
{
    if (json_fields_finish(fields) < 0)
        return http_fail(exchange, 400, "invalid_request", "%s", fields->error.text);
    return 0;
}

const char *http_query(const struct http_exchange *exchange, const char *name)
{
    for (size_t i = 0; i < exchange->query_count; i++) {
        if (strcmp(exchange->query[i].name, name) == 0)
            return exchange->query[i].value;
    }
    return NULL;
}

static bool path_matches(struct http_exchange *exchange, const char *pattern)
{
    size_t parameter_count = 0;

    for (size_t i = 0; i < exchange->segment_count; i++) {
        const char *segment = exchange->segments[i];
        if (*pattern++ != '/' || !*segment)
            return false;
        size_t length = strcspn(pattern, "/");
        if (*pattern == '{')
            exchange->parameters[parameter_count++] = segment;
        else if (strlen(segment) != length || memcmp(segment, pattern, length) != 0)
            return false;
        pattern += length;
    }
    return !*pattern;
}

bool http_route_matches(struct http_exchange *exchange, const char *method, const char *pattern)
{
    size_t used = strlen(exchange->allowed_methods);

    if (!path_matches(exchange, pattern))
        return false;
    snprintf(exchange->allowed_methods + used, sizeof(exchange->allowed_methods) - used, "%s%s",
             used ? ", " : "", method);
    return strcmp(method, exchange->method) == 0;
}

int http_fail_unrouted(struct http_exchange *exchange)
{
    if (*exchange->allowed_methods)
        return http_fail(exchange, 405, "method_not_allowed", "This path takes only %s.",
                         exchange->allowed_methods);
    return http_fail(exchange, 404, "unknown_route", "No route has this path.");
}

/* Returns false if the text decodes to a NUL, which would hide the rest of it. */
static bool decode(char *text)
{
    size_t length = MHD_http_unescape(text);

    return length == strlen(text);
}

static int split_path(struct http_exchange *exchange, char *path)
{
    for (char *segment; (segment = strsep(&path, "/"));) {
        if (exchange->segment_count == HTTP_SEGMENTS_MAX)
            return http_fail_unrouted(exchange);
        if (!decode(segment) || strchr(segment, '/'))
            return http_fail(exchange, 400, "invalid_request",
                             "The path must not hold an encoded slash or NUL.");
        exchange->segments[exchange->segment_count++] = segment;
    }
    return 0;
}

static int split_query(struct http_exchange *exchange, char *query)
{
    for (char *name; (name = strsep(&query, "&"));) {
        if (!*name)
            continue;
        char *value = strchrnul(name, '=');
        if (*value)
            *value++ = '\0';
        for (char *plus = value; (plus = strchr(plus, '+'));)
            *plus = ' ';
        if (!decode(name) || !decode(value))
            return http_fail(exchange, 400, "invalid_request", "The query must not hold a NUL.");
        if (http_query(exchange, name))
            return http_fail(exchange, 400, "invalid_request",
                             "The query parameter '%.64s' is given twice.", name);
        if (exchange->query_count == HTTP_QUERY_MAX)
            return http_fail(exchange, 400, "invalid_request",
                             "The query has more than the limit of %d parameters.", HTTP_QUERY_MAX);
        exchange->query[exchange->query_count++] = (struct http_query_item){name, value};
    }
    return 0;
}

int http_exchange_set_target(struct http_exchange *exchange, const char *target)
{
    if (snprintf(exchange->target, sizeof(exchange->target), "%s", target) > HTTP_TARGET_MAX_BYTES)
        return http_fail(exchange, 414, "uri_too_long",
                         "The path and query are longer than the limit of %d bytes.",
                         HTTP_TARGET_MAX_BYTES);
    if (*target != '/')
        return http_fail_unrouted(exchange);

    char *query = exchange->target + 1;
    int r = split_path(exchange, strsep(&query, "?"));
    return r < 0 ? r : split_query(exchange, query);
}
