#include "common/net/pinned_key.h"

#include <errno.h>
#include <gnutls/abstract.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <stdio.h>
#include <string.h>

#include "common/id.h"
#include "common/macros.h"

/* The bytes that come before the seed in an Ed25519 key in PKCS #8, from RFC 8410. */
static const uint8_t key_prefix[] = {0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06,
                                     0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20};

static void free_key(gnutls_x509_privkey_t *key)
{
    gnutls_x509_privkey_deinit(*key);
}

static void free_certificate(gnutls_x509_crt_t *certificate)
{
    gnutls_x509_crt_deinit(*certificate);
}

static void free_public_key(gnutls_pubkey_t *key)
{
    gnutls_pubkey_deinit(*key);
}

static void free_datum(gnutls_datum_t *datum)
{
    gnutls_free(datum->data);
}

static int import_seed(gnutls_x509_privkey_t key, const uint8_t seed[PINNED_KEY_SEED_BYTES])
{
    uint8_t der[sizeof(key_prefix) + PINNED_KEY_SEED_BYTES];

    memcpy(der, key_prefix, sizeof(key_prefix));
    memcpy(der + sizeof(key_prefix), seed, PINNED_KEY_SEED_BYTES);
    int code = gnutls_x509_privkey_import_pkcs8(key, &(gnutls_datum_t){der, sizeof(der)},
                                                GNUTLS_X509_FMT_DER, NULL, GNUTLS_PKCS_PLAIN);
    explicit_bzero(der, sizeof(der));
    return code;
}

static bool certify(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key)
{
    return !gnutls_x509_crt_set_version(certificate, 3) &&
           !gnutls_x509_crt_set_serial(certificate, "\1", 1) &&
           !gnutls_x509_crt_set_dn(certificate, "CN=Berth", NULL) &&
           !gnutls_x509_crt_set_activation_time(certificate, 0) &&
           !gnutls_x509_crt_set_expiration_time(certificate, -1) &&
           !gnutls_x509_crt_set_key(certificate, key) &&
           !gnutls_x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA512, 0);
}

int pinned_key_make(const uint8_t seed[PINNED_KEY_SEED_BYTES], char pem[PINNED_KEY_PEM_SIZE])
{
    AUTO(free_key) gnutls_x509_privkey_t key = NULL;
    AUTO(free_certificate) gnutls_x509_crt_t certificate = NULL;
    size_t used = PINNED_KEY_PEM_SIZE / 2, room = PINNED_KEY_PEM_SIZE / 2;

    bool is_made = !gnutls_x509_privkey_init(&key) && !import_seed(key, seed) &&
                   !gnutls_x509_crt_init(&certificate) && certify(certificate, key) &&
                   !gnutls_x509_crt_export(certificate, GNUTLS_X509_FMT_PEM, pem, &used) &&
                   !gnutls_x509_privkey_export_pkcs8(key, GNUTLS_X509_FMT_PEM, NULL,
                                                     GNUTLS_PKCS_PLAIN, pem + used, &room);
    return is_made ? 0 : -ENOMEM;
}

static int pin_of(const gnutls_datum_t *certificate, gnutls_x509_crt_fmt_t format,
                  char pin[KEY_PIN_SIZE])
{
    AUTO(free_public_key) gnutls_pubkey_t key = NULL;
    AUTO(free_datum) gnutls_datum_t der = {0}, text = {0};
    uint8_t digest[32];

    if (gnutls_pubkey_init(&key) || gnutls_pubkey_import_x509_raw(key, certificate, format, 0) ||
        gnutls_pubkey_export2(key, GNUTLS_X509_FMT_DER, &der) ||
        gnutls_hash_fast(GNUTLS_DIG_SHA256, der.data, der.size, digest) ||
        gnutls_base64_encode2(&(gnutls_datum_t){digest, sizeof(digest)}, &text))
        return -EINVAL;
    snprintf(pin, KEY_PIN_SIZE, "%.*s", (int)text.size, text.data);
    return 0;
}

int key_pin_of_pem(const char *pem, char pin[KEY_PIN_SIZE])
{
    return pin_of(&(gnutls_datum_t){(uint8_t *)pem, strlen(pem)}, GNUTLS_X509_FMT_PEM, pin);
}

int key_pin_of_der(const gnutls_datum_t *der, char pin[KEY_PIN_SIZE])
{
    return pin_of(der, GNUTLS_X509_FMT_DER, pin);
}

bool key_pin_is_valid(const char *text)
{
    size_t length = strspn(text, ALPHANUMERIC "+/");

    return length == KEY_PIN_SIZE - 2 && strcmp(text + length, "=") == 0;
}
