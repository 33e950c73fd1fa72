/* The keys with which berth-api and its nodes know each other over TLS. There is no authority and
 * nothing expires: each side holds the other's pin, which is the SHA-256 of its public key. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    PEER_SEED_BYTES = 32,
    PEER_PEM_SIZE = 2048,
    PEER_PIN_SIZE = 45, /* in base64, with the NUL */
    PEER_DEFAULT_PORT = 7421,
};

/* Writes a self-signed certificate and its Ed25519 key. The same seed gives the same pin. */
int peer_key_make(const uint8_t seed[PEER_SEED_BYTES], char pem[PEER_PEM_SIZE]);

/* Both give -EINVAL for anything but a certificate. */
int peer_pin_of_pem(const char *pem, char pin[PEER_PIN_SIZE]);
int peer_pin_of_der(const gnutls_datum_t *der, char pin[PEER_PIN_SIZE]);

bool peer_pin_is_valid(const char *text);
