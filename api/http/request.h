/* A request that has been routed and admitted, and what its handlers share.
 *
 * A handler starts inside the transaction that checked the token and found the objects in the path.
 * Returning commits it, or rolls it back on a failure. A handler that needs the node calls
 * request_commit() first. */
#pragma once

#include "api/catalog/audit.h"
#include "api/catalog/catalog.h"
#include "api/core/inflight.h"
#include "api/http/rate_limit.h"
#include "api/http/request_stats.h"
#include "api/nodes/client.h"
#include "api/options.h"
#include "common/http/exchange.h"
#include "common/latch.h"
#include "model/name.h"

struct api {
    const struct options *options;
    struct catalog catalog;
    struct node_link node;
    struct owners owners;
    struct rate_limits rate_limits;
    struct traffic traffic;
    struct latch closing;             /* ends the pauses of background work */
    _Atomic uint64_t aged_generation; /* what is newer is left to its request */
    atomic_bool is_leader;            /* of the instances, it watches the nodes and moves volumes */
    atomic_uint roll_calls;           /* grows when nodes must vouch again, or one has moved */
    atomic_bool is_in_maintenance;    /* during a backup, an adoption or a check */
};

enum role {
    ROLE_OPERATOR = 1 << 0,
    ROLE_ADMIN = 1 << 1, /* of one tenant */
    ROLE_HOST = 1 << 2,
    ROLE_READER = 1 << 3, /* of one tenant */
    ROLE_MONITOR = 1 << 4,
    ROLE_JOIN = 1 << 5,
};

struct caller {
    enum role role;
    char token_id[ID_SIZE];
    char tenant_id[ID_SIZE]; /* empty unless the role has one */
    char host_id[ID_SIZE];
    int64_t expires_at;           /* 0 for never */
    uint64_t requests_per_second; /* 0 for the server's default */
    bool is_suspended;
    bool may_be_revoked; /* by a newer catalog than this one */
};

struct request {
    struct api *api;
    struct http_exchange *http;
    struct catalog *catalog;
    struct sql_db *db; /* NULL outside the transaction */
    bool is_cluster;   /* see node_client.h */
    struct node_visit visit;
    struct ownership ownership; /* of what it creates, until it has ended */
    struct caller caller;
    /* What the path names, if the caller may see it; otherwise empty. */
    char tenant_id[ID_SIZE], host_id[ID_SIZE], volume_id[ID_SIZE], snapshot_id[ID_SIZE];
    /* The end of the path as the client spelt it, if none of those stands for it. */
    const char *item;
    struct audit_event event;
    bool audits_commit; /* the next commit is of the change that was asked for */
};

/* refuse(request, status, code, format, ...) yields a negative errno. */
#define refuse(request, ...) http_fail((request)->http, __VA_ARGS__)

/* The same words for what does not exist and for what the caller may not see. */
int refuse_missing(struct request *request, const char *kind, const char *name);

/* For work that the server does by itself, with an operator's rights. The exchange only takes the
 * problem. Release its visit afterwards. */
struct request request_of_server(struct api *api, struct http_exchange *exchange);

int request_begin(struct request *request);

/* Ends the transaction, if it is open, as catalog_end() does. */
int request_end(struct request *request, int result);

/* The change goes into the audit trail with it, as unfinished. */
int request_commit(struct request *request);

/* Fills in request->event from what is known so far. */
void request_describe(struct request *request, const char *outcome);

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

/* Reads a query parameter that is "true", "false" or absent. */
int read_flag(struct request *request, const char *name, bool *flag);

/* Does the work, which backups, adoptions and checks do one at a time, and ends the transaction. */
int request_maintain(struct request *request, int (*work)(struct request *, void *), void *context);
