/* Attaching and fencing. */
#pragma once

#include "blockd/control/state/change.h"

struct attachment_spec {
    const char *session_id, *volume_id;
    uint32_t device_id;
    enum access_mode mode;
    bool is_confirmed; /* a client may be using it, as in a failover, so no bound refuses it */
};

int attachment_put(struct node *node, const struct change *change,
                   const struct attachment_spec *spec);
int attachment_delete(struct node *node, const struct change *change);
int attachments_load(struct node *node);
