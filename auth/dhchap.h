/* The controller's side of DH-HMAC-CHAP, NVMe's authentication, in both directions.
 *
 * It always chooses the NULL group. Diffie-Hellman would keep an eavesdropper from guessing the
 * secrets offline, but Berth's secrets are 256 random bits, and nothing uses a session key. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "auth/interchange.h"

enum {
    DHCHAP_SECRET_BYTES = INTERCHANGE_KEY_BYTES,
    DHCHAP_MAX_HASH_BYTES = 64,
    DHCHAP_HEADER_BYTES = 16,
};

struct dhchap_secrets {
    uint64_t generation;
    uint8_t host[DHCHAP_SECRET_BYTES], controller[DHCHAP_SECRET_BYTES];
};

struct dhchap_parties {
    const char *host_nqn, *subsystem_nqn;
    struct dhchap_secrets secrets[2]; /* the host may have either */
    size_t secret_count;
};

/* It starts zeroed, and serves one transaction after another. */
struct dhchap {
    enum dhchap_stage {
        DHCHAP_IDLE,
        DHCHAP_CHALLENGE_DUE,
        DHCHAP_CHALLENGED,
        DHCHAP_SUCCESS_DUE,
        DHCHAP_ANSWERED, /* the host has yet to accept our proof */
        DHCHAP_FAILURE_DUE,
    } stage;
    uint16_t transaction;
    uint8_t hash;
    bool is_mutual;
    uint32_t sequence;
    uint8_t challenge[DHCHAP_MAX_HASH_BYTES];
    uint8_t message[DHCHAP_HEADER_BYTES + DHCHAP_MAX_HASH_BYTES]; /* for the host's next receive */
    size_t message_bytes;
    uint64_t generation; /* of the secret that the host has shown */
};

enum dhchap_outcome {
    DHCHAP_GOES_ON,
    DHCHAP_SUCCEEDED,
    DHCHAP_FAILED,      /* the host learns why from its next receive */
    DHCHAP_OUT_OF_TURN, /* nothing has changed */
};

/* These handle Authentication Send and Authentication Receive. The receive fills all of the
 * buffer. */
enum dhchap_outcome dhchap_handle_send(struct dhchap *chap, const struct dhchap_parties *parties,
                                       const uint8_t *message, size_t bytes);
enum dhchap_outcome dhchap_handle_receive(struct dhchap *chap, uint8_t *buffer, size_t bytes);
