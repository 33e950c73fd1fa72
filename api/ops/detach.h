/* Detaches volumes. Success promises a fence: no further IO of those attachments takes effect. */
#pragma once

#include "api/core/op.h"

/* The tenant and the volume are those that the request names, or empty if they are gone. */
int attachment_detach(struct op *op, const char *tenant_id, const char *volume_id, const char *id);

/* From one host, by its name or its ID, or with NULL from all. */
int volume_detach(struct op *op, const char *volume_id, const char *host);
