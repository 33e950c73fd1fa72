/* A request that has been routed and admitted, and what its handlers share.
 *
 * A handler starts inside the transaction that checked the token and found the objects in the path.
 * Returning commits it, or rolls it back on a failure. A handler that needs the node calls
 * request_commit() first. */
#pragma once

#include "api/catalog.h"
#include "api/node_client.h"
#include "api/owners.h"
#include "common/http_exchange.h"

enum {
    NAME_MAX_BYTES = 128,
};

struct api {
    struct catalog catalog;
    struct node_link node;
    struct owners owners;
};

enum role {
    ROLE_OPERATOR = 1 << 0,
    ROLE_ADMIN = 1 << 1, /* of one tenant */
    ROLE_HOST = 1 << 2,
};

struct caller {
    enum role role;
    char token_id[ID_SIZE];
    char tenant_id[ID_SIZE]; /* empty unless the role has one */
    char host_id[ID_SIZE];
};

struct request {
    struct http_exchange *http;
    struct catalog *catalog;
    sqlite3 *db; /* NULL outside the transaction */
    struct node_visit visit;
    struct ownership ownership; /* of what it creates, until it has ended */
    struct caller caller;
    /* What the path names, if the caller may see it; otherwise empty. */
    char tenant_id[ID_SIZE], host_id[ID_SIZE], volume_id[ID_SIZE];
    /* The end of the path as the client spelt it, if none of those stands for it. */
    const char *item;
};

/* refuse(request, status, code, format, ...) yields a negative errno. */
#define refuse(request, ...) http_fail((request)->http, __VA_ARGS__)

/* The same words for what does not exist and for what the caller may not see. */
int refuse_missing(struct request *request, const char *kind, const char *name);

int request_begin(struct request *request);

/* Ends the transaction, if it is open, as catalog_end() does. */
int request_end(struct request *request, int result);

static inline int request_commit(struct request *request)
{
    return request_end(request, 0);
}

/* The caller's host if it has a host's token, and otherwise NULL, which stands for any. */
const char *request_own_host(const struct request *request);

/* The host that the request is about, or NULL. */
static inline const char *request_named_host(const struct request *request)
{
    return *request->host_id ? request->host_id : NULL;
}

/* Reads a field that names something new. */
void read_name(struct json_fields *fields, const char *field, enum json_presence presence,
               const char **name);

/* Refuses the field if it is set. It belongs to a feature that this server does not have. */
int refuse_unsupported(struct request *request, struct json_fields *fields, const char *field);
