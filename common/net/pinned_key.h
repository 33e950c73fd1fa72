/* The keys with which berth-api and its nodes authenticate each other over TLS. There is no CA and
 * nothing expires: each side holds the other's pin, which is the SHA-256 of its public key. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    PINNED_KEY_SEED_BYTES = 32,
    PINNED_KEY_PEM_SIZE = 2048,
    KEY_PIN_SIZE = 45, /* in base64, with the NUL */
    PEER_DEFAULT_PORT = 7421,
};

/* Writes a self-signed certificate and its Ed25519 key. The same seed gives the same pin. */
int pinned_key_make(const uint8_t seed[PINNED_KEY_SEED_BYTES], char pem[PINNED_KEY_PEM_SIZE]);

/* Both give -EINVAL for anything but a certificate. */
int key_pin_of_pem(const char *pem, char pin[KEY_PIN_SIZE]);
int key_pin_of_der(const gnutls_datum_t *der, char pin[KEY_PIN_SIZE]);

bool key_pin_is_valid(const char *text);
