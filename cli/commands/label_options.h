/* --label, and what else volumes, snapshots and tenants have in common. */
#pragma once

#include "cli/core/request.h"

#define FILTER_OPTIONS (WITH(LABEL) | WITH(STATE))
#define LABELS_COLUMN                                                                              \
    {                                                                                              \
        "LABELS", "labels", .format = CELL_LABELS                                                  \
    }

/* Adds a merge patch of labels to the body, if --label is given. A NULL body means that json_pack()
 * refused the user's text. */
int label_options(struct invocation *call, json_t *body);

/* Lists what passes --label, --state and --pool. */
int request_filtered(struct invocation *call, struct client_path path,
                     const struct column *columns);
