/* The NBD front end. Its one thread accepts connections, negotiates with them and cuts off those
 * that stall. A connection that has named an export does its IO on that attachment's worker. */
#pragma once

#include "auth/export.h"
#include "blockd/attachment.h"
#include "blockd/frontend/sockets/server.h"

struct nbd_export {
    char attachment_id[ID_SIZE], tenant_id[ID_SIZE];
    uint64_t size_bytes;
    uint32_t block_bytes;
    bool read_only;
};

/* All run on the server's thread. */
struct nbd_server_ops {
    /* -ENOENT unless the name is the credential of an attachment. */
    int (*find)(void *context, const char *name, struct nbd_export *export);
    /* -EDQUOT if the tenant's quota would not let a connection join the attachment now. */
    int (*check)(void *context, const char *attachment_id);
    /* Calls session_join(), or fails like `find` and `check`. The server passes `session` to
     * `leave` when the connection has ended. */
    int (*join)(void *context, const char *attachment_id, struct attachment_user *user,
                void **session);
    void (*leave)(void *context, void *session);
    /* Derives a key for any ID, valid or not, so that TLS does not reveal which attachments
     * exist. */
    void (*derive_key)(void *context, const char *attachment_id, uint8_t key[EXPORT_KEY_BYTES]);
};

struct nbd_server;

/* A tenant gets at most a quarter of `max_connections`. */
int nbd_server_new(const struct nbd_server_ops *ops, void *context, unsigned max_connections,
                   struct nbd_server **server);

/* For listening and starting. */
struct socket_server *nbd_server_sockets(struct nbd_server *server);

/* Stops reading requests, closes each connection once its replies have been sent or after 10 s, and
 * waits for the connections' IO. So the workers must still be running. */
void nbd_server_free(struct nbd_server *server);
