#include "common/net/server_certificate.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "common/net/pinned_key.h"

enum {
    PEM_MAX_BYTES = 64 * 1024,
    CHAIN_MAX = 16,
};

static struct {
    pthread_mutex_t lock;
    gnutls_certificate_credentials_t credentials;
    int64_t expires_at;
    char client_pin[KEY_PIN_SIZE];
} current = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void pem_done(gnutls_datum_t *pem)
{
    if (pem->data)
        explicit_bzero(pem->data, PEM_MAX_BYTES + 1);
    free(pem->data);
}

static int read_pem(const char *path, gnutls_datum_t *pem, struct error *error)
{
    pem->data = malloc(PEM_MAX_BYTES + 1);
    ssize_t length =
        pem->data ? read_small_file(path, (char *)pem->data, PEM_MAX_BYTES + 1) : -ENOMEM;

    if (length < 0)
        return error_set(error, length, "cannot read %s: %s", path, strerror(-length));
    pem->size = length;
    return 0;
}

static int64_t expiry_of(gnutls_certificate_credentials_t credentials)
{
    gnutls_x509_crt_t leaf = NULL;
    gnutls_datum_t der;
    int64_t expires_at = 0;

    if (gnutls_certificate_get_crt_raw(credentials, 0, 0, &der) == 0 &&
        gnutls_x509_crt_init(&leaf) == 0 &&
        gnutls_x509_crt_import(leaf, &der, GNUTLS_X509_FMT_DER) == 0)
        expires_at = gnutls_x509_crt_get_expiration_time(leaf);
    gnutls_x509_crt_deinit(leaf);
    return expires_at;
}

/* Returns the credentials that it has replaced. */
static gnutls_certificate_credentials_t install(gnutls_certificate_credentials_t credentials)
{
    pthread_mutex_lock(&current.lock);
    gnutls_certificate_credentials_t old = current.credentials;
    current.credentials = credentials;
    current.expires_at = expiry_of(credentials);
    pthread_mutex_unlock(&current.lock);
    return old;
}

/* Returns GnuTLS's code. */
static int take_pem(const gnutls_datum_t *chain, const gnutls_datum_t *key)
{
    gnutls_certificate_credentials_t credentials = NULL;
    int code = gnutls_certificate_allocate_credentials(&credentials);

    if (code >= 0)
        code = gnutls_certificate_set_x509_key_mem(credentials, chain, key, GNUTLS_X509_FMT_PEM);
    if (code >= 0)
        credentials = install(credentials);
    if (credentials)
        gnutls_certificate_free_credentials(credentials);
    return code;
}

int certificate_load(const char *chain_path, const char *key_path, struct error *error)
{
    AUTO(pem_done) gnutls_datum_t chain = {0}, key = {0};
    int r = read_pem(chain_path, &chain, error) ?: read_pem(key_path, &key, error);

    if (r < 0)
        return r;
    int code = take_pem(&chain, &key);
    if (code < 0)
        return error_set(error, -EINVAL,
                         "%s and %s are not a certificate and its unencrypted key, in PEM: %s",
                         chain_path, key_path, gnutls_strerror(code));
    return 0;
}

int certificate_use(const char *pem)
{
    const gnutls_datum_t both = {(uint8_t *)pem, strlen(pem)};

    return take_pem(&both, &both) < 0 ? -EINVAL : 0;
}

void certificate_trust_client(const char *pin)
{
    pthread_mutex_lock(&current.lock);
    snprintf(current.client_pin, KEY_PIN_SIZE, "%s", pin);
    pthread_mutex_unlock(&current.lock);
}

static int verify_client(gnutls_session_t session)
{
    unsigned count = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &count);
    char pin[KEY_PIN_SIZE];

    if (!count || key_pin_of_der(chain, pin) < 0)
        return GNUTLS_E_CERTIFICATE_ERROR;
    pthread_mutex_lock(&current.lock);
    bool is_trusted = strcmp(pin, current.client_pin) == 0;
    pthread_mutex_unlock(&current.lock);
    return is_trusted ? 0 : GNUTLS_E_CERTIFICATE_ERROR;
}

void certificate_demand_of_client(gnutls_session_t session)
{
    gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
    gnutls_session_set_verify_function(session, verify_client);
}

bool certificate_client_is_trusted(gnutls_session_t session)
{
    return verify_client(session) == 0;
}

int64_t certificate_expiry(void)
{
    pthread_mutex_lock(&current.lock);
    int64_t expires_at = current.expires_at;
    pthread_mutex_unlock(&current.lock);
    return expires_at;
}

static int copy_key(gnutls_privkey_t *key)
{
    gnutls_x509_privkey_t copy;

    if (gnutls_certificate_get_x509_key(current.credentials, 0, &copy) < 0)
        return -1;
    if (gnutls_privkey_init(key) == 0) {
        if (gnutls_privkey_import_x509(*key, copy, GNUTLS_PRIVKEY_IMPORT_AUTO_RELEASE) == 0)
            return 0;
        gnutls_privkey_deinit(*key);
    }
    gnutls_x509_privkey_deinit(copy);
    return -1;
}

/* Returns how many certificates it has copied. */
static unsigned copy_chain(gnutls_pcert_st chain[CHAIN_MAX])
{
    gnutls_datum_t der;
    unsigned count = 0;

    while (count < CHAIN_MAX &&
           gnutls_certificate_get_crt_raw(current.credentials, 0, count, &der) == 0 &&
           gnutls_pcert_import_x509_raw(&chain[count], &der, GNUTLS_X509_FMT_DER, 0) == 0)
        count++;
    return count;
}

int certificate_retrieve(UNUSED gnutls_session_t session,
                         UNUSED const struct gnutls_cert_retr_st *wanted, gnutls_pcert_st **chain,
                         unsigned *count, gnutls_ocsp_data_st **ocsp, unsigned *ocsp_count,
                         gnutls_privkey_t *key, unsigned *flags)
{
    *ocsp = NULL;
    *ocsp_count = 0;
    *flags = GNUTLS_CERT_RETR_DEINIT_ALL;
    *chain = gnutls_calloc(CHAIN_MAX, sizeof(**chain));
    if (!*chain)
        return -1;
    pthread_mutex_lock(&current.lock);
    int r = copy_key(key);
    *count = r < 0 ? 0 : copy_chain(*chain);
    pthread_mutex_unlock(&current.lock);
    if (r < 0) {
        gnutls_free(*chain);
        *chain = NULL;
    }
    return r;
}
