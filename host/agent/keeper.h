/* Makes this host's devices match its attachments. For the main thread; nothing here blocks. */
#pragma once

#include "common/list.h"
#include "host/agent/api.h"

struct keeper {
    const struct options *options;
    struct api_poll poll;
    struct list kept;
    unsigned mapping_count;
    struct nl_sock *nbd_losses; /* NULL until the driver is loaded */
    uint64_t recalled_ms;
};

void keeper_init(struct keeper *keeper, const struct options *options);

/* Call it several times a second. */
void keeper_take_turn(struct keeper *keeper);

/* A line for the operator. */
void keeper_describe(const struct keeper *keeper, char *text, size_t size);
