/* Decides whether a new RNBD session uses fused reads. `release` is a kernel's, such as
 * "6.12.9-amd64". */
#pragma once

#include "host/drivers/mapping_request.h"
#include "host/linux/kernel.h"

/* Returns 1 if the session gets fused reads, or 0. -ENOTSUP if they are asked for on a kernel that
 * they would hang. */
int rnbd_choose_fused_reads(enum fused_reads wish, const char *release, struct error *error);

/* Whether the attachment's node serves RNBD only with fused reads. */
bool rnbd_needs_fused_reads(const struct attachment *attachment);

/* Says why such a node refuses a session without them, and what to do. Returns -ENOTSUP. */
int rnbd_refuse_plain_reads(const char *release, struct error *error);
