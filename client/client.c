#include "client/client.h"

#include <assert.h>
#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/http/client.h"
#include "common/json/fields.h"

enum {
    TARGET_SIZE = 2048
};

static int append_escaped(char target[TARGET_SIZE], const char *prefix, const char *text,
                          struct client_error *error)
{
    size_t used = strlen(target), room = TARGET_SIZE - used;
    char *escaped = curl_easy_escape(NULL, text, 0);

    if (!escaped)
        return client_fail(error, -ENOMEM, "out of memory");
    size_t length = snprintf(target + used, room, "%s%s", prefix, escaped);
    curl_free(escaped);
    return length < room ? 0 : client_fail(error, -EINVAL, "'%.40s...' is too long", text);
}

/* Escaping is not enough for a segment such as ".." or one with a slash. A proxy that normalises
 * paths would turn a request for one object into a request for another. */
static bool could_change_route(const char *segment)
{
    return segment[strspn(segment, ".")] == '\0' || strchr(segment, '/');
}

static int append_parameter(char target[TARGET_SIZE], const char *key, const char *value,
                            struct client_error *error)
{
    if (!value)
        return 0;
    int r = append_escaped(target, strchr(target, '?') ? "&" : "?", key, error);
    return r < 0 ? r : append_escaped(target, "=", value, error);
}

static int format_target(char target[TARGET_SIZE], struct client_path path, const char *page_token,
                         struct client_error *error)
{
    snprintf(target, TARGET_SIZE, "/v1");
    for (size_t i = 0; i < path.count; i++) {
        const char *segment = path.segments[i];
        assert(segment);
        if (could_change_route(segment))
            return client_fail(error, -EINVAL, "'%s' is not a name or an ID", segment);
        int r = append_escaped(target, "/", segment, error);
        if (r < 0)
            return r;
    }
    for (const char *const *pair = path.query; pair && *pair; pair += 2) {
        int r = append_parameter(target, pair[0], pair[1], error);
        if (r < 0)
            return r;
    }
    return append_parameter(target, "page_token", page_token, error);
}

static int errno_of_status(int status)
{
    switch (status) {
    case 401:
    case 403:
        return -EACCES;
    case 404:
        return -ENOENT;
    case 409:
    case 412:
        return -EBUSY;
    case 429:
    case 502:
    case 503:
    case 504:
        return -EAGAIN;
    default:
        return status >= 500 ? -EREMOTEIO : -EINVAL;
    }
}

static int foreign_answer(const struct client *client, int status, struct client_error *error)
{
    /* A gateway's answer may mean that the API is unavailable. But a 404 that is not the API's own
     * must not be taken to mean that an object is gone. */
    return client_fail(error, errno_of_status(status) == -EAGAIN ? -EAGAIN : -EPROTO,
                       "the answer of %s (HTTP status %d) does not come from Berth's API",
                       client->server, status);
}

static int read_problem(const struct client *client, const struct http_answer *answer,
                        struct client_error *error)
{
    const char *code, *detail = "the request was refused";

    if (answer->status < 400 ||
        json_unpack(answer->body, "{s:s, s?s}", "code", &code, "detail", &detail) < 0)
        return foreign_answer(client, answer->status, error);
    error->status = answer->status;
    snprintf(error->code, sizeof(error->code), "%s", code);
    error_format(&error->message, "%s", detail);
    return client_error_is(error, "quota_exceeded") ? -EDQUOT : errno_of_status(answer->status);
}

/* A request that was answered with 429 has had no effect, so it is always safe to send again. The
 * server may have kept it waiting first, and that time counts too. */
static int call_with_retries(const struct http_call *call, struct http_answer *answer,
                             struct error *error)
{
    for (uint64_t end_ms = monotonic_ms() + CLIENT_RETRY_SECONDS * 1000;;) {
        int r = http_client_call(call, answer, error);
        if (r < 0 || answer->status != 429 || !answer->retry_after_seconds)
            return r;
        /* A signal ends the wait, since its handler wants the program to stop. */
        if (monotonic_ms() + answer->retry_after_seconds * UINT64_C(1000) > end_ms ||
            sleep(answer->retry_after_seconds) != 0)
            return 0;
        http_answer_done(answer);
    }
}

int client_check_server(const char *server, struct error *error)
{
    int r = http_client_check_server(server, error);

    if (r == 0 && http_client_route(server) == HTTP_ROUTE_CLEAR)
        return error_set(error, -EINVAL,
                         "the token would cross the network to %s in clear; use https://, a "
                         "loopback address or unix:PATH",
                         server);
    return r;
}

/* Fails unless the answer is a success. */
static int exchange(const struct client *client, struct http_call call, struct http_answer *answer,
                    struct client_error *error)
{
    struct error cause;

    if (client_check_server(client->server, &cause) < 0)
        return client_fail(error, -EINVAL, "%s", cause.text);
    call.server = client->server;
    call.token = client->token;
    call.ca_file = client->ca_file;
    int r = call_with_retries(&call, answer, &cause);
    if (r < 0)
        return client_fail(error, r == -EIO ? -ECONNRESET : r, "%s", cause.text);
    return answer->status / 100 == 2 ? 0 : read_problem(client, answer, error);
}

static int send_request(const struct client *client, const char *method, const char *target,
                        const json_t *body, json_t **reply, struct client_error *error)
{
    const struct http_call call = {
        .method = method, .path = target, .body = body, .timeout_ms = CLIENT_TIMEOUT_MS};
    AUTO(http_answer_done) struct http_answer answer = {0};
    int r = exchange(client, call, &answer, error);

    if (r < 0)
        return r;
    if (!json_is_object(answer.body) && (reply || answer.status != 204))
        return foreign_answer(client, answer.status, error);
    if (reply)
        *reply = json_incref(answer.body);
    return answer.status;
}

int client_call(const struct client *client, const char *method, struct client_path path,
                const json_t *body, json_t **reply, struct client_error *error)
{
    char target[TARGET_SIZE];
    int r = format_target(target, path, NULL, error);

    return r < 0 ? r : send_request(client, method, target, body, reply, error);
}

int client_download(const struct client *client, const char *method, struct client_path path,
                    FILE *file, struct client_error *error)
{
    char target[TARGET_SIZE];
    const struct http_call call = {.method = method,
                                   .path = target,
                                   .timeout_ms = CLIENT_DOWNLOAD_TIMEOUT_MS,
                                   .download = file};
    AUTO(http_answer_done) struct http_answer answer = {0};
    int r = format_target(target, path, NULL, error);

    if (r == 0)
        r = exchange(client, call, &answer, error);
    return r < 0 || answer.status == 200 ? r : foreign_answer(client, answer.status, error);
}

/* The token of the page after `page`, or NULL. */
static const char *next_page_token(const json_t *page)
{
    const char *token = json_optional_text(page, "next_page_token");

    return token && *token ? token : NULL;
}

/* Replaces `*page`, which is NULL at first, with the page after it. */
static int turn_page(const struct client *client, struct client_path path, json_t **page,
                     struct client_error *error)
{
    json_auto_t *previous = *page;
    char target[TARGET_SIZE];

    *page = NULL;
    int r = format_target(target, path, next_page_token(previous), error);
    return r < 0 ? r : send_request(client, "GET", target, NULL, page, error);
}

int client_list(const struct client *client, struct client_path path, json_t **items,
                struct client_error *error)
{
    json_auto_t *all = json_array(), *page = NULL;

    for (unsigned pages = 0; pages < CLIENT_LIST_LIMIT_PAGES; pages++) {
        int r = turn_page(client, path, &page, error);
        if (r < 0)
            return r;
        if (json_array_extend(all, json_object_get(page, "items")) < 0)
            return foreign_answer(client, r, error);
        if (!next_page_token(page)) {
            *items = json_incref(all);
            return 0;
        }
    }
    return client_fail(error, -EMSGSIZE, "the list has more than %d pages",
                       CLIENT_LIST_LIMIT_PAGES);
}

int client_check_ready(const struct client *client, struct client_error *error)
{
    int r = send_request(client, "GET", "/readyz", NULL, NULL, error);

    return MIN(r, 0);
}

int client_check_current(const struct client *client, struct client_error *error)
{
    int r = client_check_ready(client, error);

    return r < 0 && client_error_is(error, "catalog_full") ? 0 : r;
}

int client_check_catalog(const struct client *client, struct client_error *error)
{
    struct client_error refusal = {0};
    int r = client_check_current(client, &refusal);

    if (!client_error_is(&refusal, "catalog_mismatch"))
        return 0;
    *error = refusal;
    return r;
}

const char *json_text(const json_t *object, const char *key)
{
    return json_optional_text(object, key) ?: "";
}

bool json_text_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_text(object, key), text) == 0;
}

uint64_t json_count(const json_t *object, const char *key)
{
    return MAX(json_integer_value(json_object_get(object, key)), 0);
}

const json_t *client_find_item(const json_t *items, const char *key, const char *text)
{
    const json_t *item;
    size_t index;

    json_array_foreach (items, index, item) {
        const char *value = json_optional_text(item, key);
        if (value && strcmp(value, text) == 0)
            return item;
    }
    return NULL;
}

bool client_error_is(const struct client_error *error, const char *code)
{
    return strcmp(error->code, code) == 0;
}
