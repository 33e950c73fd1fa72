/* Makes this host's devices match its attachments. For the main thread; nothing here blocks. */
#pragma once

#include "common/list.h"
#include "host/agent/api_calls.h"

enum {
    RECONCILER_TICK_MS = 200
};

/* Which attachments those are. */
struct reconciler_source {
    /* Becomes the `list` of its api_poll. */
    int (*list_attachments)(struct api_poll *poll, const struct client *client,
                            struct client_error *error);
    /* A new array of the IDs of stacks to guard, whether or not the API answers. */
    json_t *(*list_local)(const struct options *options);
    bool needs_multipath; /* it maps nothing that has none */
};

struct reconciler {
    const struct options *options;
    const struct reconciler_source *source;
    struct api_poll poll;
    uint64_t poll_count; /* of those that have succeeded */
    struct list tracked;
    unsigned mapping_count;
    struct nl_sock *nbd_losses; /* NULL until the driver is loaded */
    uint64_t listed_local_ms;
};

void reconciler_init(struct reconciler *reconciler, const struct options *options,
                     const struct reconciler_source *source);

/* Call it every RECONCILER_TICK_MS. */
void reconciler_tick(struct reconciler *reconciler);

/* In place of a turn, while another process does its work. */
void reconciler_stand_by(struct reconciler *reconciler);

/* Returns whether all jobs that use the options have ended. */
bool reconciler_stop(struct reconciler *reconciler);

/* A line for the operator. */
void reconciler_describe(const struct reconciler *reconciler, char *text, size_t size);

/* For the `warn` of a mapping_request, on any thread. */
void reconciler_log_warning(const char *sentence);
