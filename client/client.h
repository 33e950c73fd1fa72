/* Calls to Berth's REST API. A client holds only settings, so threads may share one. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

enum {
    /* Longer than a detach, which waits for IO under way on the storage node. */
    CLIENT_TIMEOUT_MS = 60 * 1000,
    CLIENT_DOWNLOAD_TIMEOUT_MS = 60 * 60 * 1000,
    /* A request that is told to retry later is not sent again after this long. */
    CLIENT_RETRY_SECONDS = 30,
    CLIENT_LIST_LIMIT_PAGES = 10 * 1000,
};

struct client {
    const char *server; /* as http_client_call() takes it */
    const char *token;
    const char *ca_file; /* trusted in place of the system's CAs, or NULL */
};

struct client_error {
    struct error message;
    int status;    /* of the API's refusal, or 0 if the failure is not one */
    char code[64]; /* of its problem document, or empty */
};

/* Like error_set(), for a failure that is not the API's refusal. */
#define client_fail(error, result, ...)                                                            \
    ((error)->status = 0, (error)->code[0] = '\0',                                                 \
     error_set(&(error)->message, result, __VA_ARGS__))

/* Prefixes the message, and passes the result on. */
#define client_add_context(error, result, format, ...)                                             \
    error_set(&(error)->message, result, format ": %s", __VA_ARGS__, (error)->message.text)

/* -EINVAL unless the address is well-formed, and a token can be sent there safely. */
int client_check_server(const char *server, struct error *error);

/* The segments of a path after "/v1", not yet escaped. */
struct client_path {
    const char *const *segments;
    size_t count;
    const char *const *query; /* keys and values in turn, up to a NULL key; or NULL */
};

/* The path lives until the enclosing block ends. */
#define CLIENT_PATH(...)                                                                           \
    ((struct client_path){(const char *const[]){__VA_ARGS__},                                      \
                          sizeof((const char *const[]){__VA_ARGS__}) / sizeof(const char *),       \
                          NULL})

/* The path with a query of keys and values, not yet escaped. A NULL value leaves its key out. */
#define CLIENT_QUERY(path, ...) client_path_with(path, (const char *const[]){__VA_ARGS__, NULL})

static inline struct client_path client_path_with(struct client_path path, const char *const *query)
{
    path.query = query;
    return path;
}

/* Returns the status of a success and, unless `reply` is NULL, a new reference to its JSON object.
 * Failures are those of http_client_call(), with -ECONNRESET for a broken connection, and:
 *
 *   -EINVAL     400, 413, 422 and other 4xx; a segment that cannot be a name; a token over plain
 *               HTTP that would leave this machine
 *   -EACCES     401, 403
 *   -EDQUOT     a quota is in the way, whatever the status
 *   -ENOENT     404
 *   -EBUSY      409, 412
 *   -EAGAIN     429 once waiting would pass CLIENT_RETRY_SECONDS; 502, 503, 504
 *   -EREMOTEIO  other 5xx
 *   -EPROTO     the answer does not come from Berth's API */
int client_call(const struct client *client, const char *method, struct client_path path,
                const json_t *body, json_t **reply, struct client_error *error);

/* Like client_call() without a body, but writes the answer, of any size, to the file. */
int client_download(const struct client *client, const char *method, struct client_path path,
                    FILE *file, struct client_error *error);

/* Gives a new array of the items of all pages. */
int client_list(const struct client *client, struct client_path path, json_t **items,
                struct client_error *error);

/* Fails unless volumes can be created and attached. */
int client_check_ready(const struct client *client, struct client_error *error);

/* The same, but it accepts a catalog whose disk is full. That catalog's lists are still correct,
 * and it can still detach. */
int client_check_current(const struct client *client, struct client_error *error);

/* Fails only if the API says that its catalog does not match the storage node. An object may then
 * exist even though the API does not list it. */
int client_check_catalog(const struct client *client, struct client_error *error);

/* The text under the key, or "". */
const char *json_text(const json_t *object, const char *key);
bool json_text_is(const json_t *object, const char *key, const char *text);

/* The number under the key, or 0. */
uint64_t json_count(const json_t *object, const char *key);

/* The first item whose `key` is this text, or NULL. */
const json_t *client_find_item(const json_t *items, const char *key, const char *text);

bool client_error_is(const struct client_error *error, const char *code);
