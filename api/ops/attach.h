/* Attaches volumes, and tells clients how to reach them. Both functions give the attachment as it
 * is at their end, and `access`: a new object with what a client needs beside that. */
#pragma once

#include "api/core/op.h"
#include "model/attachment.h"

struct attach_order {
    const char *tenant_id, *volume_id;
    const char *host, *name; /* it has one of the two; the host is a name or an ID */
    enum protocol protocol;
    bool is_auto; /* `protocol` is yet to be chosen */
    enum attachment_mode mode;
    bool dedicated;
    bool chooses_session; /* without it, `dedicated` is only a default */
    bool fused_reads;
};

/* Returns 1 if it has made the attachment, and 0 if an earlier order for the same thing has. */
int volume_attach(struct op *op, const struct attach_order *order, struct attachment *attachment,
                  json_t **access);

/* Takes an attachment that is attached. Returns -ENOENT if it has been detached meanwhile. */
int attachment_fetch_access(struct op *op, struct attachment *attachment, json_t **access);
