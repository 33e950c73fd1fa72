/* Tenants. A tenant for which the catalog has sent no settings has no limits. */
#pragma once

#include "blockd/control/state/change.h"
#include "blockd/io_stats.h"
#include "common/id.h"
#include "quota/ledger.h"
#include "quota/scheduler.h"
#include "quota/shares.h"

/* The node's lock protects every field except `qos`. */
struct tenant {
    char id[ID_SIZE];
    unsigned references; /* from sessions and volumes */
    bool is_deleted;
    struct ledger ledger;
    struct holdings holdings;
    struct bucket connects;
    struct qos_tenant qos;
    struct list volumes;                            /* its volumes that are in use */
    struct io_totals past_io[QOS_LANE_COUNT];       /* of attachments that have gone */
    struct io_counts metered[QOS_LANE_COUNT];       /* the part of its IO that is stored */
    struct io_counts being_metered[QOS_LANE_COUNT]; /* `metered` after the running commit */

    /* For the tenant's demand; see rpc/heartbeat.h. */
    bool has_share;
    struct qos whole_qos;
    struct {
        int64_t at_ns;
        struct io_counts counts[QOS_LANE_COUNT];
        struct share use; /* in the interval that ended at `at_ns` */
    } sample;

    uint64_t refusals;
    struct {
        struct quota_shortfall shortfall;
        char session_id[ID_SIZE]; /* empty if there has been none */
        int64_t at;               /* in Unix seconds */
        uint64_t at_ms;           /* by the monotonic clock */
    } last_refusal;
};

struct tenant_spec {
    struct quota_amounts limits; /* the capacity is not enforced here; it scales rates per GiB */
    struct qos_spec qos;
    const json_t *share; /* NULL if this node has all of the quotas and limits */
};

int tenant_put(struct node *node, const struct change *change, const struct tenant_spec *spec);
int tenant_delete(struct node *node, const struct change *change);

/* Finds the tenant or adds it, without taking a reference. Returns NULL if out of memory. */
struct tenant *tenant_get_locked(struct node *node, const char *id);
void tenant_release_locked(struct node *node, struct tenant *tenant);

/* Configures the tenant's ledger and its QoS from the database. */
int tenant_apply_locked(struct node *node, const char *id);
