/* TLS with a pre-shared key whose identity is the attachment's ID, and transfers that never block.
 */
#include <string.h>

#include "blockd/frontend/nbd/internal.h"

/* Only key exchanges with forward secrecy, so that a key that leaks later cannot decrypt recorded
 * traffic. */
#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-KX-ALL:+ECDHE-PSK:+DHE-PSK"

static int find_key(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    struct nbd_connection *connection = gnutls_session_get_ptr(session);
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
    gnutls_session_set_ptr(connection->tls, connection);
    gnutls_transport_set_int(connection->tls, connection->fd);
    if (gnutls_priority_set_direct(connection->tls, PRIORITIES, NULL) < 0 ||
        gnutls_credentials_set(connection->tls, GNUTLS_CRD_PSK, connection->server->credentials) <
            0)
        return -ENOTSUP;
    return 0;
}

const char *nbd_tls_explain(const struct nbd_connection *connection, int code)
{
    if (connection->tls_user == NBD_USER_OTHER)
        return "its username is not an attachment's ID";
    switch (code) {
    case GNUTLS_E_RECEIVED_DISALLOWED_NAME:
        return "it sent a server name that TLS forbids, such as an IPv6 address; give that client "
               "a host name";
    case GNUTLS_E_RECEIVED_ILLEGAL_PARAMETER: /* how a wrong key shows in TLS 1.3 */
    case GNUTLS_E_DECRYPTION_FAILED:          /* and in 1.2 */
        return connection->tls_user == NBD_USER_ATTACHMENT ? "its key is wrong"
                                                           : gnutls_strerror(code);
    case GNUTLS_E_NO_CIPHER_SUITES:
    case GNUTLS_E_INSUFFICIENT_CREDENTIALS:
        return "it offered no pre-shared key with an ephemeral key exchange";
    case GNUTLS_E_PREMATURE_TERMINATION:
    case GNUTLS_E_PULL_ERROR:
    case GNUTLS_E_PUSH_ERROR:
        return "it left";
    default:
        return gnutls_strerror(code);
    }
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
    /* NBD frames its own messages, so a truncation that TLS did not announce can hide nothing. */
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
