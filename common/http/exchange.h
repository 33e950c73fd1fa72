/* One request to an HTTP server and its answer, as a handler sees them. */
#pragma once

#include "common/id.h"
#include "common/json/fields.h"
#include "common/net/endpoint.h"
#include "common/problem.h"

enum {
    HTTP_TARGET_MAX_BYTES = 2048, /* path and query, as sent */
    HTTP_SEGMENTS_MAX = 12,
    HTTP_QUERY_MAX = 8,
    HTTP_ETAG_SIZE = 40,
};

struct http_exchange {
    void *context; /* from the server's configuration */
    const char *method;
    const char *authorization, *if_match; /* the headers, or NULL */
    char id[ID_SIZE];
    char peer[ENDPOINT_TEXT_SIZE];             /* empty on a Unix socket */
    const char *parameters[HTTP_SEGMENTS_MAX]; /* what the route's {placeholders} matched */

    /* For the handler to set. */
    char etag[HTTP_ETAG_SIZE];
    unsigned retry_after_seconds;
    bool is_download;   /* the answer has no deadline, as long as the client keeps reading */
    char user[ID_SIZE]; /* whose connection this is from now on; see connections.h */
    bool is_vital;      /* the connection does not make room for another while it is idle next */
    bool is_expendable; /* the connection may make room for another before the answer is sent */
    unsigned pause_ms;  /* for which an expendable answer is held back */
    struct http_hold {  /* something to keep until the answer has been sent, or cannot be */
        void (*release)(void *object);
        void *object;
    } hold;

    /* The rest is for the functions below. */
    struct problem problem;
    unsigned status;
    json_t *reply;
    char *reply_text; /* in its place, once it has been rendered */
    struct http_document {
        const char *type; /* the content type; NULL unless the reply is a file */
        int fd;
    } document;
    char *body_bytes;
    size_t body_count;
    json_t *body;
    char target[HTTP_TARGET_MAX_BYTES + 1]; /* cut up and decoded in place */
    const char *segments[HTTP_SEGMENTS_MAX];
    size_t segment_count;
    struct http_query_item {
        const char *name, *value;
    } query[HTTP_QUERY_MAX];
    size_t query_count;
    char allowed_methods[64];
};

/* A handler returns what http_reply() or http_fail() gave it. Any other failure is logged and
 * answered with a bare 500. */
typedef int http_handler(struct http_exchange *exchange);

/* Takes over `body`, which is NULL for status 204. With any other status, NULL is taken for a
 * failed json_pack(), and gives -ENOMEM. */
int http_reply(struct http_exchange *exchange, unsigned status, json_t *body);

/* Turns the reply into the text that will be sent, which the server otherwise does once the handler
 * has returned. For a long reply that is most of the work. */
int http_render_reply(struct http_exchange *exchange);

/* Releases the exchange's hold early. Harmless if it has none. */
void http_release_hold(struct http_exchange *exchange);

/* Answers 200 with all of a file, and takes over its descriptor. */
int http_reply_file(struct http_exchange *exchange, const char *type, int fd);

/* The same for bytes, which it copies. */
int http_reply_bytes(struct http_exchange *exchange, const char *type, const void *bytes,
                     size_t count);

/* http_fail(exchange, status, code, format, ...) yields a negative errno. */
#define http_fail(exchange, ...) problem_set(&(exchange)->problem, __VA_ARGS__)

/* Parses the body, whatever its content type, and starts reading its fields. Call it once. */
int http_fields(struct http_exchange *exchange, struct json_fields *fields);

/* As json_fields_finish(), and makes a failure a 400 `invalid_request`. */
int http_fields_finish(struct http_exchange *exchange, struct json_fields *fields);

/* The decoded value of a query parameter, or NULL. */
const char *http_query(const struct http_exchange *exchange, const char *name);

/* Whether the request is for this route, with a pattern such as "/v1/volumes/{id}". A placeholder
 * matches one segment, which is not empty and holds no slash or NUL. */
bool http_route_matches(struct http_exchange *exchange, const char *method, const char *pattern);

/* Once no route has matched: fails with 405 if a route had the path, and otherwise with 404. */
int http_fail_unrouted(struct http_exchange *exchange);

/* For the server: splits and decodes a path with its query. */
int http_exchange_set_target(struct http_exchange *exchange, const char *target);
void http_exchange_done(struct http_exchange *exchange);
