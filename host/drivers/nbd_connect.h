/* Connects to an NBD attachment with libnbd. No error message holds the export name or the key. */
#pragma once

#include <libnbd.h>

#include "host/drivers/api_attachment.h"

enum nbd_client_kind {
    FOR_LIBNBD,
    FOR_KERNEL_NBD, /* the kernel supports neither TLS nor structured replies */
};

bool nbd_uri_needs_tls(const char *uri);

/* Tries the node's listeners in turn, each address for 10 s. A listener has to prove with TLS that
 * it knows the attachment's key before it is sent the export name. */
int nbd_attachment_connect(const struct attachment *attachment, enum nbd_client_kind kind,
                           struct nbd_handle **handle, struct error *error);

/* Accepts a pointer to NULL. */
void nbd_attachment_close(struct nbd_handle **handle);
