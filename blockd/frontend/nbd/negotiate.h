/* The options that a client sends before it does IO, and their replies. No IO happens here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "blockd/frontend/nbd/server.h"
#include "blockd/frontend/nbd/wire.h"

enum {
    NBD_MAX_OPTION_BYTES = 16 * 1024,
    NBD_NAME_SIZE = 128, /* longer than any real export name */
};

enum nbd_next {
    NBD_NEXT_OPTION,
    NBD_NEXT_TLS,
    NBD_NEXT_TRANSMISSION,
    NBD_NEXT_CLOSE,
};

struct nbd_negotiation {
    /* Fills in `export`. Returns 0, -ENOENT, -EDQUOT, or -EUSERS if it has too many connections. */
    int (*find)(struct nbd_negotiation *negotiation, const char *name);
    bool tls_required, tls_active;

    bool no_zeroes, structured, allocation;
    char context_name[NBD_NAME_SIZE]; /* the export that `allocation` was chosen for */
    struct nbd_export export;

    /* Each call below replaces this reply, so send it before the next call. */
    uint8_t reply[256];
    size_t reply_bytes;
};

void nbd_greet(struct nbd_negotiation *negotiation);
enum nbd_next nbd_take_client_flags(struct nbd_negotiation *negotiation, uint32_t flags);
enum nbd_next nbd_take_option(struct nbd_negotiation *negotiation, uint32_t option,
                              const uint8_t *data, size_t bytes);
