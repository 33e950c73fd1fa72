/* Calls to the storage node, as docs/node-protocol.md describes them. A node's own messages may
 * name paths and other tenants, so they go to the log and the client gets fixed words. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "api/catalog.h"
#include "api/lineage.h"
#include "common/problem.h"

enum {
    NODE_TEXT_MAX_BYTES = 200,
    NODE_POOLS_MAX = 16,
    NODE_STATUS_TIMEOUT_MS = 10 * 1000,
    NODE_VISIT_TIMEOUT_MS = 30 * 1000, /* longer than the node waits for a fence */
};

struct node_link {
    char server[PATH_MAX];   /* as http_client_call() takes it */
    struct catalog *catalog; /* which every status is checked against */
    atomic_int lineage;      /* so that a mismatch is logged once */
    atomic_bool is_down;     /* so that an outage is logged once */
    atomic_bool is_closing;  /* no further calls start */
};

struct node_status {
    const char *id, *version;
    struct node_history history;
    json_t *ailing_volumes;
    json_t *rdma, *nbd, *pools; /* arrays, whose documented fields have been checked */
};

/* All that one request, or one step of the reconciler, asks of the node, under one deadline. */
struct node_visit {
    struct node_link *link;
    struct problem *problem;
    uint64_t deadline_ms;
    bool is_hurried;  /* takes "busy" for an answer, without waiting or asking again */
    bool is_adopting; /* goes on although the catalog is outdated */
    bool has_looked;
    int percent;               /* of the copy that the last call found under way */
    json_t *report;            /* owns the strings of `status` */
    struct node_status status; /* zeroed unless the node has answered */
    int lineage;               /* what lineage_check() made of the status */
};

struct node_visit node_visit_start(struct node_link *link, struct problem *problem);
void node_visit_done(struct node_visit *visit);

/* Fetches and checks the status, unless this visit has tried already. Call it outside a
 * transaction. */
void node_look(struct node_visit *visit);

/* Fails with a problem unless node_look() found that node, or any if the ID is NULL, and it matches
 * the catalog. It makes no call. */
int node_require(struct node_visit *visit, const char *node_id);

/* Fails with a problem unless `lineage` is LINEAGE_CURRENT. A negative errno is passed on. */
int node_require_lineage(struct node_visit *visit, int lineage);

/* Makes sure that it is this node that answers, since any other would confirm a tombstone without
 * having fenced anything. `reply` may be NULL. A failure sets the problem, and is one of:
 *
 *   -EINPROGRESS  the node is copying, and sets no problem
 *   -ECANCELED  the node was not reached, or the outcome is unknown
 *   -EAGAIN     the node is busy with the object
 *   -ESTALE     the node has seen a newer change, or does not match the catalog
 *   -ENOENT     the node does not know an object
 *   -EPERM      any other refusal */
int node_call(struct node_visit *visit, const char *node_id, const char *method, const char *path,
              const json_t *body, json_t **reply);

/* Whether text from the node is one word of printable ASCII, as map_device needs. */
bool node_text_is_word(const char *text);

/* Sets the problem for an answer that breaks the protocol. */
int node_fail(struct node_visit *visit);
