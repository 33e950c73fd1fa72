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
    struct bucket connects;
    struct qos_tenant qos;
    struct list volumes;                            /* in use */
    struct io_totals past_io[QOS_LANE_COUNT];       /* of attachments that have gone */
    struct io_counts metered[QOS_LANE_COUNT];       /* how much of its IO the database has */
    struct io_counts being_metered[QOS_LANE_COUNT]; /* what it will have after a commit */

    /* See demand.c. */
    bool has_share;
    struct qos whole_qos;
    struct {
        int64_t at_ns;
        struct io_counts counts[QOS_LANE_COUNT];
        struct share use; /* before it */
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
    struct quota_amounts limits; /* its capacity is only what rates per GiB go by */
    struct qos_spec qos;
    const json_t *share; /* or NULL for all */
};

int tenant_put(struct node *node, const struct change *change, const struct tenant_spec *spec);
int tenant_delete(struct node *node, const struct change *change);

/* Finds the tenant or adds it, without taking a reference. Returns NULL if out of memory. */
struct tenant *tenant_get_locked(struct node *node, const char *id);
void tenant_release_locked(struct node *node, struct tenant *tenant);

/* Configures the tenant's ledger and its QoS from the database. */
int tenant_apply_locked(struct node *node, const char *id);
