/* One operation: who asks for it, its transaction, its calls to nodes, and why it was refused.
 * Requests and background jobs both run operations.
 *
 * An operation is called inside a transaction, which its caller commits if it succeeds and rolls
 * back otherwise. An operation that needs a node calls op_commit() first, and may then return with
 * or without a new transaction. */
#pragma once

#include "api/core/service.h"
#include "model/audit_event.h"
#include "model/token.h"

/* What the operation is about, for the audit trail. It holds only IDs that have been checked, since
 * a client may paste a secret into any part of its request. */
struct subject {
    char tenant_id[ID_SIZE], host_id[ID_SIZE], volume_id[ID_SIZE], snapshot_id[ID_SIZE];
    char other_id[ID_SIZE];
};

struct op {
    struct service *service;
    struct catalog *catalog;
    struct sql_db *db; /* NULL outside the transaction */
    bool only_reads;   /* in its own transactions */
    bool is_listing;   /* those reads are a tenant's, and may be long */
    bool is_cluster;
    struct node_calls calls;
    struct inflight_entry inflight;

    struct token caller;
    struct problem *problem;
    bool goes_on;     /* despite its problem, so the caller should repeat it to learn the outcome */
    json_t *warnings; /* an array, or NULL */

    struct subject subject;
    struct audit_event event;
    bool audits_commit; /* the next commit is of the change that was asked for */
};

/* The caller has no role yet. */
struct op op_start(struct service *service, struct problem *problem);

/* For work that the server does by itself in a cluster, with an operator's rights. */
struct op op_start_job(struct service *service, struct problem *problem);

void op_done(struct op *op);

int op_begin(struct op *op);

/* Ends the transaction, if one is open, as catalog_end() does. */
int op_end(struct op *op, int result);

/* Commits. The change goes into the audit trail with it, as unfinished. */
int op_commit(struct op *op);

/* Keeps the reconciler away from the object until the operation is done. */
void op_claim(struct op *op, const char *id);

/* Fills in op->event from what is known so far. */
void op_describe(struct op *op, enum outcome outcome);

/* Does work of which only one runs at a time, such as a backup, and ends the transaction. */
int op_maintain(struct op *op, int (*work)(struct op *op, void *context), void *context);

static inline bool op_is_operator(const struct op *op)
{
    return op->caller.role == ROLE_OPERATOR;
}

/* refuse(op, code, format, ...) sets the problem, and yields a negative errno. */
#define refuse(op, ...) refusal_set((op)->problem, __VA_ARGS__)

/* Turns -ENOENT into a refusal. The words are the same for what does not exist and for what the
 * caller may not see. */
int refuse_if_missing(struct op *op, int result, const char *kind, const char *name);

static inline bool op_was_refused(const struct op *op)
{
    return op->problem->code;
}

/* For going on after a refusal. */
static inline void op_clear_problem(struct op *op)
{
    *op->problem = (struct problem){0};
    op->goes_on = false;
}

/* Takes over `detail`. */
int op_warn(struct op *op, const char *code, json_t *detail);

/* Refuses unless the node is expected to answer. It makes no call. Outside a cluster, NULL stands
 * for the only node. */
int op_require_node(struct op *op, const char *node_id);

/* Before saying that an object which the catalog lacks is gone: refuses if the catalog may be an
 * old copy. */
int op_require_current_catalog(struct op *op);

/* Refuses the operator's delete of an object whose owner is not the one that the request names,
 * since success would say that it is gone. To all other callers the object is simply missing. An
 * owner is a tenant, a host, or an empty ID for the operator. `named_id` is NULL if that owner is
 * gone. */
int op_require_owner(struct op *op, enum object_kind kind, const char *owner_id,
                     const char *named_id);
