/* Connecting to an NBD attachment with libnbd. No message holds the export name or the key. */
#pragma once

#include <libnbd.h>

#include "host/attachment.h"

enum export_user {
    EXPORT_FOR_LIBNBD,
    EXPORT_FOR_KERNEL, /* which knows neither TLS nor structured replies */
};

bool export_needs_tls(const char *uri);

/* Tries the node's listeners in turn, each address for 10 s. A listener has to prove with TLS that
 * it knows the attachment's key before it is sent the export name. */
int export_connect(const struct attachment *attachment, enum export_user user,
                   struct nbd_handle **handle, struct error *error);

/* Accepts a pointer to NULL. */
void export_close(struct nbd_handle **handle);
