/* Makes this host's devices match its attachments. Only the main thread may call these functions,
 * and none of them blocks. */
#pragma once

#include "common/list.h"
#include "host/agent/ability_report.h"
#include "host/agent/api_calls.h"
#include "host/agent/port_defaults.h"

enum {
    RECONCILER_TICK_MS = 200
};

/* Says which attachments a reconciler is responsible for. */
struct reconciler_source {
    /* Becomes the `list` of the reconciler's api_poll. */
    int (*list_attachments)(struct api_poll *poll, const struct client *client,
                            struct client_error *error);
    /* Returns a new array of the IDs of the attachments whose multipath devices are to be watched.
     * It reads only local state, so that they are watched even while the API does not answer. */
    json_t *(*list_local)(const struct options *options);
    bool needs_multipath; /* as in struct mapping_request */
};

struct reconciler {
    const struct options *options;
    const struct reconciler_source *source;
    struct api_poll poll;
    uint64_t poll_count; /* successful polls only */
    struct ability_report ability_report;
    struct port_defaults port_defaults;
    struct list tracked;
    unsigned mapping_count; /* map jobs that are running */
    uint64_t listed_local_ms;
};

void reconciler_init(struct reconciler *reconciler, const struct options *options,
                     const struct reconciler_source *source);

/* Call it every RECONCILER_TICK_MS. */
void reconciler_tick(struct reconciler *reconciler);

/* Call it in place of a tick while another process does the reconciler's work. */
void reconciler_stand_by(struct reconciler *reconciler);

/* Returns whether all jobs that use the options have ended. */
bool reconciler_stop(struct reconciler *reconciler);

/* Writes a line of status for the operator. */
void reconciler_describe(const struct reconciler *reconciler, char *text, size_t size);

/* To be the `warn` of a mapping_request. Any thread may call it. */
void reconciler_log_warning(const char *sentence);
