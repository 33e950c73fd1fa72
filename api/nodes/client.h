/* Calls to storage nodes, as docs/node-protocol.md describes them. A node's own messages may name
 * paths and other tenants, so they go to the log and the client gets fixed words.
 *
 * Until a node has joined, there is only the node on the local socket, and requests ask it for its
 * status. In a cluster they go by what the heartbeats have put into the catalog. */
#pragma once

#include <limits.h>

#include "api/catalog/catalog.h"
#include "api/nodes/shared_call.h"
#include "api/nodes/status.h"
#include "model/refusal.h"

enum {
    NODE_STATUS_TIMEOUT_MS = 10 * 1000,
    NODE_CALLS_TIMEOUT_MS = 30 * 1000, /* longer than the node waits for a fence */
};

/* What a client is told, whether the node or the catalog refuses. */
#define NODE_DATA_DAMAGED                                                                          \
    "The data of the volume or snapshot is gone, in whole or in part. Roll the volume back or "    \
    "delete it, or have the operator put the data back."
#define NODE_POOL_MISSING                                                                          \
    "The pool is missing from its storage node. The operator must bring it back, or give it up."

struct node_client {
    char server[PATH_MAX];   /* the local socket, as http_client_call() takes it; or empty */
    char key_file[PATH_MAX]; /* see cluster_key.h */
    unsigned silence_max_ms; /* to wait for a heartbeat's answer, or for a TLS connection */
    struct catalog *catalog; /* which every status is checked against */
    atomic_int freshness;    /* so that a mismatch is logged once */
    atomic_bool is_down;     /* so that an outage is logged once */
    atomic_bool is_closing;  /* no further calls start */
    struct shared_call local_status;
};

/* The calls of one operation, or of one step of a job. They share a deadline. */
struct node_calls {
    struct node_client *client;
    struct problem *problem;
    uint64_t deadline_ms;
    bool is_nonblocking;      /* takes "busy" for an answer, without waiting or asking again */
    bool is_adopting;         /* goes on although the catalog is outdated */
    int percent;              /* of the copy that the last call found under way */
    struct storage_node node; /* that was reached last */

    /* Of a single server's node. */
    bool has_looked;
    struct node_status status; /* zeroed unless it has answered */
    int freshness;             /* the verdict on that status */
};

struct node_calls node_calls_start(struct node_client *client, struct problem *problem);
void node_calls_done(struct node_calls *calls);

/* Starts the time anew, for work that takes many calls. */
void node_calls_renew(struct node_calls *calls);

/* After this, node_reach() asks afresh. */
void node_calls_forget(struct node_calls *calls);

/* Returns 1 for a cluster, and 0 for a single server. */
int node_client_is_cluster(const struct node_client *client, struct sql_db *db);

/* The functions node_require_*() call no node, and set the problem when they fail. */

/* Needs node_look() to have found that node, or any if the ID is NULL, and the catalog to match it.
 */
int node_require_local(struct node_calls *calls, const char *node_id);

/* Fails if the catalog already knows that the node will not answer. */
int node_require_reachable(struct node_calls *calls, const struct storage_node *node);

/* Fails for anything but FRESHNESS_CURRENT, and passes on a negative errno. */
int node_require_current(struct node_calls *calls, int freshness);

/* Sets the problem for an answer that breaks the protocol. */
int node_fail(struct node_calls *calls);

/* Sets the problem that a busy node would, and returns -EAGAIN. */
int node_fail_busy(struct node_calls *calls);

/* Call the rest outside a transaction. */

/* Makes the call for a status, whatever the catalog thinks of the node. */
int node_fetch_status(struct node_client *client, const struct storage_node *node,
                      struct http_call call, struct node_status *status, struct error *error);

/* Fetches and checks the status of a single server's node, unless that has been tried already. */
void node_look(struct node_calls *calls);

/* Loads the node, and makes sure that it has verified the catalog. NULL stands for a single
 * server's node. */
int node_reach(struct node_calls *calls, const char *node_id);

/* Makes sure that it is this node that answers, since any other would confirm a tombstone without
 * having fenced anything. `reply` may be NULL. A failure sets the problem, and is one of:
 *
 *   -EINPROGRESS  the node is copying; this sets no problem
 *   -ECANCELED    the node was not reached, or the outcome is unknown
 *   -EAGAIN       the node is busy with the object
 *   -ESTALE       the node has seen a newer change, or does not match the catalog
 *   -ENOENT       the node does not know an object
 *   -EPERM        any other refusal */
int node_send(struct node_calls *calls, const char *node_id, struct http_call call, json_t **reply);

static inline int node_call(struct node_calls *calls, const char *node_id, const char *method,
                            const char *path, const json_t *body, json_t **reply)
{
    return node_send(calls, node_id,
                     (struct http_call){.method = method, .path = path, .body = body}, reply);
}
