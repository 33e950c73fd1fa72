/* What all operations and jobs of one berth-api share. */
#pragma once

#include "api/core/callers.h"
#include "api/core/inflight.h"
#include "api/nodes/client.h"
#include "common/config/settings.h"
#include "common/latch.h"

/* A reload changes the numbers at any time. */
struct service_settings {
    const char *state_dir;
    setting_number node_timeout_seconds, requests_per_second, keep_deleted_seconds,
        keep_audit_seconds;
    setting_number token_lifetime_seconds; /* 0 for no limit */
    setting_number catalog_share_bytes;    /* 0 for the default; see catalog_share.h */
};

struct service {
    const struct service_settings *settings;
    struct catalog catalog;
    struct node_client nodes;
    struct callers callers;
    struct inflight inflight;
    struct latch closing;             /* ends the pauses of background jobs */
    _Atomic uint64_t aged_generation; /* the reconciler leaves newer changes to their requests */
    atomic_bool is_leader;            /* this instance watches the nodes and moves volumes */
    atomic_uint recheck_count;       /* grows when every node's next heartbeat has to be recorded */
    atomic_bool is_in_maintenance;   /* during a backup, an adoption or a check */
    _Atomic uint64_t trimmed_events; /* of the audit trail */
};

/* Set `settings` and the paths in `nodes` first. Close it after a failure too. */
int service_open(struct service *service, const char *catalog_place, struct error *error);
void service_close(struct service *service);

static inline uint64_t service_node_timeout_seconds(const struct service *service)
{
    return MIN(service->settings->node_timeout_seconds, 3600);
}
