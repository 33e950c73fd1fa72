/* Dividing a tenant's quotas and QoS limits between the nodes that it has sessions on.
 *
 * Quotas are exact: a node gets more only out of what no other node can be holding. QoS limits
 * follow the demand, so their sum may be wrong for as long as a message takes to reach a node. */
#pragma once

#include <stddef.h>

#include "quota/limits.h"
#include "quota/qos.h"

enum {
    SHARE_WHOLE = 1000 * 1000
};

struct share {
    struct quota_amounts quota;                      /* only the keys that nodes count */
    uint64_t parts[QOS_SCOPE_COUNT][QOS_UNIT_COUNT]; /* of each meter's limit and burst */
};

/* What a node reports of a tenant. */
struct demand {
    struct share use;            /* its grants and its rates; a throttled rate is SHARE_WHOLE */
    struct quota_amounts needed; /* by a connection that has just been refused */
    uint64_t refusals;           /* so far */
};

struct claimant {
    bool is_reachable;
    uint64_t sessions;
    uint64_t queued_sessions; /* those of them that take queue pairs and pinned memory */
    uint64_t rdma_sessions;   /* those that also take memory regions */
    struct demand demand;

    /* shares_divide() updates these two. */
    struct share share;        /* what the node is to have */
    struct quota_amounts held; /* the most that the node may have granted */
};

struct share share_whole(void);

/* Scales resolved settings down to a share. */
void share_apply(const struct share *share, struct qos *qos);

/* Each claimant is a node. They come in the order of their latest request, newest first. Once a
 * node has confirmed a smaller share and its `held` has been lowered, dividing again gives what it
 * gave up to the other nodes. */
void shares_divide(const struct quota_amounts *limits, const struct qos *qos,
                   struct claimant *claimants, size_t count);

/* Whether the change is more than noise. */
bool demand_differs(const struct demand *a, const struct demand *b);
