/* A connected socket, with or without TLS on a pre-shared key. No call here blocks. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>

struct channel {
    int fd;
    gnutls_session_t tls; /* or NULL */
    atomic_bool is_input_shut;
};

/* What a protocol asks of TLS. */
struct tls_policy {
    gnutls_psk_server_credentials_t credentials;
    gnutls_priority_t priorities;
    unsigned flags; /* for gnutls_init() */
};

/* `find_key` gets the channel from gnutls_session_get_ptr(). */
int tls_policy_init(struct tls_policy *policy, const char *priorities, unsigned flags,
                    gnutls_psk_server_credentials_function *find_key);
void tls_policy_done(struct tls_policy *policy);

/* Begins the server's side of a TLS handshake, or goes on with it. Returns 0 once it is complete,
 * -EAGAIN, or -EKEYREJECTED with GnuTLS's error in `code`. */
int channel_shake_hands(struct channel *channel, const struct tls_policy *policy, int *code);

/* Explains that error. `has_key` says whether the client has named a key that exists. */
const char *channel_explain_handshake(int code, bool has_key);

/* Each returns a count of bytes, 0 at the end, -EAGAIN, or another negative errno. After -EAGAIN, a
 * send has to be repeated with the same bytes. */
ssize_t channel_try_receive(const struct channel *channel, void *bytes, size_t count);
ssize_t channel_try_send(const struct channel *channel, const void *bytes, size_t count);

/* What has been sent, and takes memory until the peer acknowledges it. */
size_t channel_unacknowledged_bytes(const struct channel *channel);

/* Whether a receive would give bytes even if the socket is not readable. */
static inline bool channel_has_decrypted(const struct channel *channel)
{
    return channel->tls && gnutls_record_check_pending(channel->tls);
}

/* From any thread, with SHUT_RD or SHUT_RDWR. It ends the operations that wait for the socket. */
static inline void channel_shut(struct channel *channel, int how)
{
    atomic_store(&channel->is_input_shut, true);
    shutdown(channel->fd, how);
}
