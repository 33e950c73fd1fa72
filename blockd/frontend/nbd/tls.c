/* TLS with a pre-shared key whose identity is the attachment's ID. */
#include <string.h>

#include "blockd/frontend/nbd/internal.h"

/* Only key exchanges with forward secrecy, so that a key that leaks later cannot decrypt recorded
 * traffic. */
#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-KX-ALL:+ECDHE-PSK:+DHE-PSK"

static int find_key(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    struct nbd_connection *connection =
        CONTAINER_OF(gnutls_session_get_ptr(session), struct nbd_connection, peer.channel);
    const struct nbd_server *server = connection->server;

    connection->tls_user = id_is_valid(identity, "att") ? NBD_USER_ATTACHMENT : NBD_USER_OTHER;
    key->size = EXPORT_KEY_BYTES;
    key->data = connection->tls_user == NBD_USER_ATTACHMENT ? gnutls_malloc(key->size) : NULL;
    if (!key->data)
        return -1;
    server->ops->derive_key(server->context, identity, key->data);
    return 0;
}

int nbd_tls_init(struct nbd_server *server)
{
    return tls_policy_init(&server->tls, PRIORITIES, 0, find_key);
}

const char *nbd_tls_explain(const struct nbd_connection *connection, int code)
{
    if (connection->tls_user == NBD_USER_OTHER)
        return "its username is not an attachment's ID";
    return channel_explain_handshake(code, connection->tls_user == NBD_USER_ATTACHMENT);
}

bool nbd_tls_is_for(const struct nbd_connection *connection, const char *attachment_id)
{
    const char *identity = gnutls_psk_server_get_username(connection->peer.channel.tls);

    return identity && strcmp(identity, attachment_id) == 0;
}
