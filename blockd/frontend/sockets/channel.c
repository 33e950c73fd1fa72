#include "blockd/frontend/sockets/channel.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

int tls_policy_init(struct tls_policy *policy, const char *priorities, unsigned flags,
                    gnutls_psk_server_credentials_function *find_key)
{
    policy->flags = flags | GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS;
    if (gnutls_priority_init(&policy->priorities, priorities, NULL) < 0)
        return -ENOTSUP;
    if (gnutls_psk_allocate_server_credentials(&policy->credentials) < 0)
        return -ENOMEM;
    gnutls_psk_set_server_credentials_function(policy->credentials, find_key);
    return gnutls_psk_set_server_known_dh_params(policy->credentials, GNUTLS_SEC_PARAM_MEDIUM) < 0
               ? -ENOMEM
               : 0;
}

void tls_policy_done(struct tls_policy *policy)
{
    if (policy->credentials)
        gnutls_psk_free_server_credentials(policy->credentials);
    if (policy->priorities)
        gnutls_priority_deinit(policy->priorities);
}

static int begin_tls(struct channel *channel, const struct tls_policy *policy)
{
    if (gnutls_init(&channel->tls, policy->flags) < 0) {
        channel->tls = NULL;
        return -ENOMEM;
    }
    gnutls_session_set_ptr(channel->tls, channel);
    gnutls_transport_set_int(channel->tls, channel->fd);
    if (gnutls_priority_set(channel->tls, policy->priorities) < 0 ||
        gnutls_credentials_set(channel->tls, GNUTLS_CRD_PSK, policy->credentials) < 0)
        return -ENOTSUP;
    return 0;
}

int channel_shake_hands(struct channel *channel, const struct tls_policy *policy, int *code)
{
    int r = channel->tls ? 0 : begin_tls(channel, policy);

    if (r < 0)
        return r;
    *code = gnutls_handshake(channel->tls);
    if (*code == GNUTLS_E_AGAIN || *code == GNUTLS_E_INTERRUPTED)
        return -EAGAIN;
    if (*code >= 0)
        return 0;
    gnutls_alert_send_appropriate(channel->tls, *code);
    return -EKEYREJECTED;
}

const char *channel_explain_handshake(int code, bool has_key)
{
    switch (code) {
    case GNUTLS_E_RECEIVED_DISALLOWED_NAME:
        return "it sent a server name that TLS forbids, such as an IPv6 address; give that client "
               "a host name";
    case GNUTLS_E_RECEIVED_ILLEGAL_PARAMETER: /* how a wrong key shows in TLS 1.3 */
    case GNUTLS_E_DECRYPTION_FAILED:          /* and in 1.2 */
        return has_key ? "its key is wrong" : gnutls_strerror(code);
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

static ssize_t from_tls(ssize_t result)
{
    if (result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED)
        return -EAGAIN;
    /* The protocols frame their own messages, so a truncation that TLS did not announce can hide
     * nothing. */
    if (result == GNUTLS_E_PREMATURE_TERMINATION)
        return 0;
    return result < 0 ? -ECONNRESET : result;
}

ssize_t channel_try_receive(const struct channel *channel, void *bytes, size_t count)
{
    /* GnuTLS would take a socket that has been shut for a fatal error, and send nothing more. */
    if (channel->tls && atomic_load(&channel->is_input_shut))
        return 0;
    if (channel->tls)
        return from_tls(gnutls_record_recv(channel->tls, bytes, count));
    ssize_t result = recv(channel->fd, bytes, count, MSG_DONTWAIT);
    return result < 0 ? -errno : result;
}

ssize_t channel_try_send(const struct channel *channel, const void *bytes, size_t count)
{
    if (channel->tls)
        return from_tls(gnutls_record_send(channel->tls, bytes, count));
    ssize_t result = send(channel->fd, bytes, count, MSG_DONTWAIT | MSG_NOSIGNAL);
    return result < 0 ? -errno : result;
}

size_t channel_unacknowledged_bytes(const struct channel *channel)
{
    int count = 0;

    ioctl(channel->fd, SIOCOUTQ, &count);
    return count;
}
