/* Makes this host's devices match its attachments. For the main thread; nothing here blocks. */
#pragma once

#include "common/list.h"
#include "host/agent/api.h"

enum {
    KEEPER_TURN_MS = 200
};

/* Which attachments those are. */
struct keeper_charge {
    int (*poll)(struct job *job); /* the job of an api_poll */
    /* A new array of the IDs of stacks to guard, whether or not the API answers. */
    json_t *(*recall)(const struct options *options);
    bool needs_stack; /* it maps nothing that has none */
};

struct keeper {
    const struct options *options;
    const struct keeper_charge *charge;
    struct api_poll poll;
    uint64_t poll_count; /* of those that have succeeded */
    struct list kept;
    unsigned mapping_count;
    struct nl_sock *nbd_losses; /* NULL until the driver is loaded */
    uint64_t recalled_ms;
};

void keeper_init(struct keeper *keeper, const struct options *options,
                 const struct keeper_charge *charge);

/* Call it every KEEPER_TURN_MS. */
void keeper_take_turn(struct keeper *keeper);

/* In place of a turn, while another process does its work. */
void keeper_stand_by(struct keeper *keeper);

/* Returns whether all jobs that use the options have ended. */
bool keeper_stop(struct keeper *keeper);

/* A line for the operator. */
void keeper_describe(const struct keeper *keeper, char *text, size_t size);

/* For the `warn` of a mapping_request, on any thread. */
void keeper_log_warning(const char *sentence);
