/* Calls to storage nodes, as docs/node-protocol.md describes them. A node's own messages may name
 * paths and other tenants, so they go to the log and the client gets fixed words.
 *
 * Until a node has joined, there is only the one on the local socket, and requests ask it for its
 * status. In a cluster they go by what the heartbeats have put into the catalog. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "api/catalog/catalog.h"
#include "api/nodes/status.h"
#include "common/http/client.h"
#include "common/http/problem.h"
#include "common/net/endpoint.h"
#include "common/net/pinned_key.h"

enum {
    NODE_STATUS_TIMEOUT_MS = 10 * 1000,
    NODE_VISIT_TIMEOUT_MS = 30 * 1000, /* longer than the node waits for a fence */
};

/* What a client is told, whether the node or the catalog refuses. */
#define NODE_DATA_DAMAGED                                                                          \
    "The data of the volume or snapshot is gone or cut short. Roll the volume back or delete it, " \
    "or have the operator put the data back."
#define NODE_POOL_MISSING                                                                          \
    "The pool is missing from its storage node. The operator must bring it back, or give it up."

struct node_link {
    char server[PATH_MAX];   /* the local socket, as http_client_call() takes it; or empty */
    char key_file[PATH_MAX]; /* see cluster_key.h */
    unsigned silence_max_ms; /* to wait for a heartbeat's answer, or for a TLS connection */
    struct catalog *catalog; /* which every status is checked against */
    atomic_int lineage;      /* so that a mismatch is logged once */
    atomic_bool is_down;     /* so that an outage is logged once */
    atomic_bool is_closing;  /* no further calls start */
};

/* How to reach a node, and whether to try. */
struct node_place {
    char id[ID_SIZE];
    char address[ENDPOINT_TEXT_SIZE]; /* empty for the local socket */
    char pin[KEY_PIN_SIZE];
    bool is_in_cluster, is_reachable, is_checked, is_retired, has_trouble;
};

/* All that one request, or one step of the reconciler, asks of the nodes, under one deadline. */
struct node_visit {
    struct node_link *link;
    struct problem *problem;
    uint64_t deadline_ms;
    bool is_hurried;         /* takes "busy" for an answer, without waiting or asking again */
    bool is_adopting;        /* goes on although the catalog is outdated */
    int percent;             /* of the copy that the last call found under way */
    struct node_place place; /* of the node that was reached last */

    /* Of the node on the local socket. */
    bool has_looked;
    struct node_status status; /* zeroed unless it has answered */
    int lineage;               /* what lineage_check() made of the status */
};

struct node_visit node_visit_start(struct node_link *link, struct problem *problem);
void node_visit_done(struct node_visit *visit);

/* Gives it the full time again, for work that takes many calls. */
void node_visit_renew(struct node_visit *visit);

/* These two run in a transaction. The first returns 1 for a cluster. */
int node_link_is_cluster(const struct node_link *link, struct sql_db *db);
int node_place_load(const struct node_link *link, struct sql_db *db, const char *node_id,
                    struct node_place *place);

/* Makes the call for a status, whatever the catalog thinks of the node. */
int node_fetch_status(struct node_link *link, const struct node_place *place, struct http_call call,
                      struct node_status *status, struct error *error);

/* Fetches and checks the status of the local node, unless this visit has tried already. Call it
 * outside a transaction. */
void node_look(struct node_visit *visit);

/* Fails with a problem unless node_look() found that node, or any if the ID is NULL, and it matches
 * the catalog. It makes no call. */
int node_require_local(struct node_visit *visit, const char *node_id);

/* Fails with a problem if the catalog knows that calling it is useless. */
int node_require_place(struct node_visit *visit, const struct node_place *place);

/* Fails with a problem unless `lineage` is LINEAGE_CURRENT. A negative errno is passed on. */
int node_require_lineage(struct node_visit *visit, int lineage);

/* Sets the visit's place, and makes sure that the node has vouched for the catalog. NULL stands for
 * the local one. */
int node_reach(struct node_visit *visit, const char *node_id);

/* After this, node_reach() asks afresh. */
void node_visit_forget(struct node_visit *visit);

/* Makes sure that it is this node that answers, since any other would confirm a tombstone without
 * having fenced anything. `reply` may be NULL. A failure sets the problem, and is one of:
 *
 *   -EINPROGRESS  the node is copying, and sets no problem
 *   -ECANCELED  the node was not reached, or the outcome is unknown
 *   -EAGAIN     the node is busy with the object
 *   -ESTALE     the node has seen a newer change, or does not match the catalog
 *   -ENOENT     the node does not know an object
 *   -EPERM      any other refusal */
int node_send(struct node_visit *visit, const char *node_id, struct http_call call, json_t **reply);

static inline int node_call(struct node_visit *visit, const char *node_id, const char *method,
                            const char *path, const json_t *body, json_t **reply)
{
    return node_send(visit, node_id,
                     (struct http_call){.method = method, .path = path, .body = body}, reply);
}

/* Sets the problem for an answer that breaks the protocol. */
int node_fail(struct node_visit *visit);

/* Sets the problem that a busy node would, and returns -EAGAIN. */
int node_fail_busy(struct node_visit *visit);
