/* A tenant, as a node knows it. All of it is under the node's lock, but for `qos`. */
#pragma once

#include "blockd/io_stats.h"
#include "common/id.h"
#include "quota/ledger.h"
#include "quota/scheduler.h"
#include "quota/shares.h"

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
