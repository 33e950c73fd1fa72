/* TLS with a pre-shared key whose identity is the attachment's ID, and transfers that never block.
 */
#include <string.h>

#include "blockd/frontend/nbd/internal.h"

/* Only exchanges with forward secrecy, so that a key that leaks later opens no recording. */
#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-KX-ALL:+ECDHE-PSK:+DHE-PSK"

static int find_key(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    const struct nbd_server *server = gnutls_session_get_ptr(session);

    key->size = EXPORT_KEY_BYTES;
    key->data = id_is_valid(identity, "att") ? gnutls_malloc(key->size) : NULL;
    if (!key->data)
        return -1;
    server->ops->derive_key(server->context, identity, key->data);
    return 0;
}

int nbd_tls_init(struct nbd_server *server)
{
    if (gnutls_psk_allocate_server_credentials(&server->credentials) < 0)
        return -ENOMEM;
    gnutls_psk_set_server_credentials_function(server->credentials, find_key);
    return gnutls_psk_set_server_known_dh_params(server->credentials, GNUTLS_SEC_PARAM_MEDIUM) < 0
               ? -ENOMEM
               : 0;
}

int nbd_tls_begin(struct nbd_connection *connection)
{
    unsigned flags = GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS;

    if (gnutls_init(&connection->tls, flags) < 0) {
        connection->tls = NULL;
        return -ENOMEM;
    }
    gnutls_session_set_ptr(connection->tls, connection->server);
    gnutls_transport_set_int(connection->tls, connection->fd);
    if (gnutls_priority_set_direct(connection->tls, PRIORITIES, NULL) < 0 ||
        gnutls_credentials_set(connection->tls, GNUTLS_CRD_PSK, connection->server->credentials) <
            0)
        return -ENOTSUP;
    return 0;
}

bool nbd_tls_is_for(const struct nbd_connection *connection, const char *attachment_id)
{
    const char *identity = gnutls_psk_server_get_username(connection->tls);

    return identity && strcmp(identity, attachment_id) == 0;
}

static ssize_t from_tls(ssize_t result)
{
    if (result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED)
        return -EAGAIN;
    /* NBD frames its own messages, so a cut that TLS did not announce can hide nothing. */
    if (result == GNUTLS_E_PREMATURE_TERMINATION)
        return 0;
    return result < 0 ? -ECONNRESET : result;
}

ssize_t nbd_try_receive(const struct nbd_connection *connection, void *bytes, size_t count)
{
    if (connection->tls)
        return from_tls(gnutls_record_recv(connection->tls, bytes, count));
    ssize_t result = recv(connection->fd, bytes, count, MSG_DONTWAIT);
    return result < 0 ? -errno : result;
}

ssize_t nbd_try_send(const struct nbd_connection *connection, const void *bytes, size_t count)
{
    if (connection->tls)
        return from_tls(gnutls_record_send(connection->tls, bytes, count));
    ssize_t result = send(connection->fd, bytes, count, MSG_DONTWAIT | MSG_NOSIGNAL);
    return result < 0 ? -errno : result;
}
